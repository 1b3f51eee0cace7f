import { useRef } from "preact/hooks";
import { refused, token } from "../data/api";
import { deadlocksHeard } from "../data/events";
import { compact } from "../data/format";
import { paused, type Polled } from "../data/poll";
import { href } from "../data/route";
import { useStore } from "../data/store";
import type { Cluster, Identity } from "../data/wire";
import { Badge } from "./frame";
import { Status } from "./health";
import { Icon } from "./icon";
import { Text } from "./name";
import { ThemeSwitch } from "./theme";

const sections = {
  "": "Overview",
  graph: "Graph",
  deadlocks: "Deadlocks",
  patterns: "Patterns",
  inversions: "Inversions",
  locks: "Locks",
  sessions: "Sessions",
  sources: "Sources",
};

interface TopBarProps {
  section: string;
  cluster: Polled<Cluster>;
  identity?: Identity;
}

export function TopBar({ section, cluster, identity }: TopBarProps) {
  return (
    <header class="topbar">
      <a class="brand" href={href("")}>
        <img src="assets/icon.svg" alt="" width="24" height="24" /> lockd
      </a>
      <nav aria-label="Sections">
        {Object.entries(sections).map(([name, title]) => (
          <a href={href(name)} aria-current={name === section ? "page" : undefined}>
            {title}
            {name === "deadlocks" && <Unseen looking={section === name} />}
          </a>
        ))}
      </nav>
      <div class="tools">
        <Status cluster={cluster} />
        <PauseSwitch />
        <ThemeSwitch />
        {identity && !identity.open && <Account identity={identity} />}
      </div>
    </header>
  );
}

/** Counts the deadlocks since the user last looked at their list. */
function Unseen({ looking }: { looking: boolean }) {
  const heard = useStore(deadlocksHeard);
  const seen = useRef(heard);
  if (looking) seen.current = heard;
  const unseen = heard - seen.current;
  return unseen > 0 ? (
    <span class="unseen" aria-label={`${unseen} new`}>
      {compact(unseen)}
    </span>
  ) : null;
}

function PauseSwitch() {
  const isPaused = useStore(paused);
  const label = isPaused ? "Resume live updates" : "Pause live updates";
  return (
    <button class="ghost" aria-label={label} title={label} onClick={() => (paused.value = !isPaused)}>
      <Icon name={isPaused ? "play" : "pause"} />
      {isPaused && <Badge tone="warn">paused</Badge>}
    </button>
  );
}

function Account({ identity: { name, role } }: { identity: Identity }) {
  function signOut(): void {
    token.value = "";
    refused.value = true;
  }
  return (
    <>
      <span class="account">
        <Text>{name}</Text> <span class="quiet">{role}</span>
      </span>
      <button class="ghost" onClick={signOut}>
        Sign out
      </button>
    </>
  );
}
