import { duration, number, plural, printable, shortID, viaNames } from "../data/format";
import { href } from "../data/route";
import type { Figure } from "../data/wire";
import { Icon } from "./icon";
import { resourceHref, sessionHref, sessionName, Text } from "./text";

interface Look {
  title: string;
  caption: string;
  link?: string;
}

function look({ kind, label, session = "", node, source, count = 0, limit = 0, held, waited, outside }: Figure): Look {
  const waits = waited ? `waits ${duration(waited)}` : "";
  switch (kind) {
    case "session":
      return {
        title: sessionName(session, label),
        caption: [outside ? "outside lockd" : shortID(session), waits || node].filter(Boolean).join(" · "),
        link: sessionHref(session),
      };
    case "crowd":
      return {
        title: `${number(count)} × ${label || "session"}`,
        caption: waited ? `wait up to ${duration(waited)}` : "holders",
        link: outside ? undefined : href("sessions", "", { search: label.split("*")[0], state: waited && "waiting" }),
      };
    case "key":
      return { title: label, caption: "key", link: resourceHref(label, kind) };
    case "pool":
      return {
        title: label,
        caption: held === undefined ? `pool of ${plural(limit, "permit")}` : `pool · ${held} of ${limit} held`,
        link: resourceHref(label, kind),
      };
    case "outside":
      return { title: label, caption: source ? `outside · ${source}` : "outside lockd" };
    case "child":
      return { title: viaNames[kind], caption: "a child session" };
    case "call":
      return { title: label || viaNames[kind], caption: "a call to a service" };
    case "await":
      return { title: viaNames[kind], caption: "work that it started" };
  }
}

interface BoxProps {
  figure: Figure;
  victim?: boolean;
  position: Record<string, string>;
}

/** A session, crowd, key, pool, outside resource, helper or call. It looks the same in every drawing. */
export function FigureBox({ figure, victim, position }: BoxProps) {
  const { kind, deadlocked, waiting, outside } = figure;
  const { title, caption, link } = look(figure);
  const party = kind === "session" || kind === "crowd";
  const traits = `${kind === "crowd" ? "crowd" : kind in viaNames ? "link" : ""} ${outside || kind === "outside" ? "outside" : ""}`;
  const state = victim ? "victim" : deadlocked ? "deadlocked" : party && !waiting ? "running" : "";
  return (
    <a
      class={`figure ${party ? "party" : "thing"} ${traits} ${state}`}
      href={link}
      title={printable(`${title} (${caption})`)}
      style={position}
    >
      {!party && <Icon name={kind} />}
      <span>
        <strong>
          <Text>{title}</Text>
        </strong>
        <small>
          <Text>{caption}</Text>
        </small>
      </span>
      {victim && <em>victim</em>}
    </a>
  );
}
