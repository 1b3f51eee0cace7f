import { Store, useStore } from "../data/store";
import { Icon } from "./icon";

const themeItem = "lockd.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const system = () => (systemIsDark.matches ? "dark" : "light");

/** "light" or "dark": the system's choice, unless the user picked the other. */
export const theme = new Store("");

function apply(): void {
  theme.value = document.documentElement.dataset.theme = localStorage.getItem(themeItem) ?? system();
}

apply();
systemIsDark.addEventListener("change", apply);

export function ThemeSwitch() {
  const other = useStore(theme) === "dark" ? "light" : "dark";
  function toggle(): void {
    if (other === system()) localStorage.removeItem(themeItem);
    else localStorage.setItem(themeItem, other);
    apply();
  }
  const label = `Switch to the ${other} theme`;
  return (
    <button class="ghost" aria-label={label} title={label} onClick={toggle}>
      <Icon name="theme" />
    </button>
  );
}
