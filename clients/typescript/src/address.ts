import { invalid } from "./errors.js";
import { shown } from "./input.js";

/** Turns addresses as people type them into base URLs. `field` names where they came from. */
export function parseAddrs(field: string, list: string, secure: boolean): string[] {
  const typed = list.split(/[\s,]+/).filter((text) => text !== "");
  return [...new Set((typed.length > 0 ? typed : ["127.0.0.1"]).map((text) => parseAddr(field, text, secure)))];
}

function parseAddr(field: string, text: string, secure: boolean): string {
  // It is not quoted, since it may hold a password.
  if (text.includes("@")) throw invalid(field, "an address cannot have a user or password: give a token instead");
  const bare = !text.includes("://");
  const full = (bare ? `${secure ? "https" : "http"}://${text}` : text).replace("://:", "://127.0.0.1:");
  const url = URL.canParse(full) ? new URL(full) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash || url.port === "0") {
    throw invalid(field, `${shown(text)} is not an address: give one such as http://127.0.0.1:7400`);
  }
  if (bare && !/^[^/]*:\d+(\/|$)/.test(text)) url.port = "7400";
  return url.origin + url.pathname.replace(/\/+$/, "");
}
