// Sentences, sessions and keys, as every page shows them.

import { isSessionID, printable, shortID, viaNames } from "../data/format";
import { href } from "../data/route";
import { hiddenKey, type ResourceKind, type Step } from "../data/wire";
import { Icon } from "./icon";
import { Name } from "./name";

/** A sentence from the server, which puts names and keys between backquotes. */
export function Prose({ children }: { children: string }) {
  const parts = printable(children).split(/`([^`]*)`/);
  return <span class="prose">{parts.map((part, at) => (at % 2 ? <code dir="ltr">{part}</code> : part))}</span>;
}

/** The page of a session. A party outside lockd has none. */
export function sessionHref(id: string): string | undefined {
  return isSessionID(id) ? href("sessions", id) : undefined;
}

/** The page of a key or pool. Whatever else is waited for has none. */
export function resourceHref(name: string, kind: ResourceKind): string | undefined {
  return (kind === "key" || kind === "pool") && name !== hiddenKey ? href("locks", "", { key: name }) : undefined;
}

const kindsByMode: Record<string, ResourceKind> = { outside: "outside", permit: "pool", connection: "connections" };

export function resourceKind(mode?: string): ResourceKind {
  return kindsByMode[mode ?? ""] ?? "key";
}

export function sessionName(id: string, name: string): string {
  return name || (isSessionID(id) ? "unnamed" : id);
}

export function SessionLink({ id, name }: { id: string; name: string }) {
  return (
    <a class="session" href={sessionHref(id)} title={printable(`${name} ${id}`)}>
      <Name>{sessionName(id, name)}</Name>
      <span class="id">{isSessionID(id) ? shortID(id) : "outside"}</span>
    </a>
  );
}

export function ResourceLink({ name, kind = "key" }: { name: string; kind?: ResourceKind }) {
  return (
    <a class={`resource ${kind}`} href={resourceHref(name, kind)} title={printable(name)}>
      <Icon name={kind} label={kind === "key" ? undefined : kind} />
      <Name>{name}</Name>
    </a>
  );
}

/** Names what a step waits for, without a link. */
export function Awaited({ step: { key, mode, via, what } }: { step: Step }) {
  const kind = via ?? resourceKind(mode);
  return (
    <span class={`resource ${via ? "link" : kind}`}>
      <Icon name={kind} />
      <Name>{via ? (via === "call" && what) || viaNames[via] : key}</Name>
    </span>
  );
}
