import js from "@eslint/js";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  { files: ["sandbox/src/*.js"], languageOptions: { sourceType: "script" } },
];
