// The page follows the system's light or dark theme, unless the user has chosen the other.

const THEME_KEY = "troupe.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME_KEY) ?? "";
}

export function toggleTheme() {
  const oppositeOfSystem = prefersDark.matches ? "light" : "dark";
  if (localStorage.getItem(THEME_KEY) === oppositeOfSystem) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, oppositeOfSystem);
  applyTheme();
}
