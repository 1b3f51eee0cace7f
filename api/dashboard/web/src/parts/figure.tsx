import { duration, number, plural, printable, shortID, viaNames } from "../data/format";
import { href } from "../data/route";
import { type Figure, hiddenKey } from "../data/wire";
import { Icon } from "./icon";
import { Name, Text } from "./name";
import { resourceHref, sessionHref, sessionName } from "./text";

interface Look {
  title: string;
  caption: string;
  link?: string;
}

function poolCaption({ limit = 0, held, holders }: Figure, noun: string): string {
  if (held === undefined) return `pool of ${plural(limit, noun)}`;
  return `${number(held)} of ${plural(limit, noun)} held${holders ? `\n${plural(holders, "holder")}` : ""}`;
}

function look(figure: Figure): Look {
  const { id, kind, label, key, session = "", node, source, count = 0, waited, outside } = figure;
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
        link: href("graph", id),
      };
    case "rest":
      return { title: label, caption: "not drawn", link: key && resourceHref(key, "key") };
    case "key":
      return { title: label, caption: label === hiddenKey ? "another team's" : "key", link: resourceHref(label, kind) };
    case "pool":
      return { title: label, caption: poolCaption(figure, "permit"), link: resourceHref(label, kind) };
    case "connections":
      return { title: label, caption: poolCaption(figure, "connection") };
    case "outside":
      return { title: label, caption: source ? `outside · ${source}` : "outside lockd" };
    case "child":
      return { title: viaNames[kind], caption: "a child session" };
    case "call":
      return { title: label || viaNames[kind], caption: "a call to a service" };
    case "statement":
      return { title: viaNames[kind], caption: "on its connection" };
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
  const party = kind === "session" || kind === "crowd" || kind === "rest";
  const shape = kind === "crowd" || kind === "rest" ? kind : kind in viaNames ? "link" : "";
  const traits = `${shape} ${outside || kind === "outside" ? "outside" : ""}`;
  const running = party && !waiting && kind !== "rest";
  const state = victim ? "victim" : deadlocked ? "deadlocked" : running ? "running" : "";
  return (
    <a
      class={`figure ${party ? "party" : "thing"} ${traits} ${state}`}
      href={link}
      title={printable(`${title} (${caption.replace("\n", ", ")})`)}
      style={position}
    >
      {!party && <Icon name={kind} />}
      <span>
        <strong>
          <Name place="figure">{title}</Name>
        </strong>
        {caption.split("\n").map((line) => (
          <small>
            <Text>{line}</Text>
          </small>
        ))}
      </span>
      {victim && <em>victim</em>}
    </a>
  );
}
