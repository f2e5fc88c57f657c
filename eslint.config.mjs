import js from "@eslint/js";
import globals from "globals";

export default [
  // The SDK has its own checks, and the page's sdk folder is generated from it.
  { ignores: ["target/", "bins/sdk/", "bins/daemon/page/sdk/"] },
  js.configs.recommended,
  { files: ["sandbox/script/src/*.js"], languageOptions: { sourceType: "script" } },
  {
    files: ["bins/daemon/page/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Model and tool text must stay text: build elements with ui/dom.js.",
        })),
      ],
    },
  },
  // Some of a test's functions run in the browser.
  { files: ["tests/page/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
