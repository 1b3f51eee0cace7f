import { Store } from "./store";

export const visible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => (visible.value = !document.hidden));

/** Changes each second while the tab is visible, for whatever shows how long ago something was. */
export const ticks = new Store(0);
setInterval(() => visible.value && ticks.value++, 1000);
visible.subscribe(() => ticks.value++);
