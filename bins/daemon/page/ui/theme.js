// Light or dark: the system's, unless the user has chosen the other.

const KEY = "troupe.theme";
const darkness = matchMedia("(prefers-color-scheme: dark)");

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}

export function switchTheme() {
  if (localStorage.getItem(KEY) === (darkness.matches ? "light" : "dark")) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, darkness.matches ? "light" : "dark");
  applyTheme();
}
