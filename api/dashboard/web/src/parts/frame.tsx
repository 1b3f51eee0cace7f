// The pieces that every page is made of.

import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { modeText, printable } from "../data/format";
import type { Hold } from "../data/wire";
import { Text } from "./name";

interface Parent {
  children?: ComponentChildren;
}

export type Tone = "good" | "warn" | "bad" | "plain";

interface HeadingProps extends Parent {
  title: string;
  /** Replaces the title on the page, but not in the tab. */
  headline?: ComponentChildren;
  above?: ComponentChildren;
  below?: ComponentChildren;
}

/** A page's heading, with its controls as children. */
export function Heading({ title, headline, above, below, children }: HeadingProps) {
  useEffect(() => void (document.title = `${printable(title)} · lockd`), [title]);
  return (
    <header class="heading">
      <div>
        {above && <p class="above">{above}</p>}
        <h1>{headline ?? <Text>{title}</Text>}</h1>
        {below && <p class="below">{below}</p>}
      </div>
      {children && <div class="controls">{children}</div>}
    </header>
  );
}

export function Card({ title, aside, children }: Parent & { title?: string; aside?: ComponentChildren }) {
  return (
    <section class="card">
      {title && (
        <header>
          <h2>{title}</h2>
          {aside && <span class="aside">{aside}</span>}
        </header>
      )}
      {children}
    </section>
  );
}

export function Badge({ tone = "plain", children }: Parent & { tone?: Tone }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** How a key is held, marked if an ancestor of the holder has it too. */
export function HeldMode({ borrowed, ...claim }: Omit<Hold, "key" | "fence">) {
  return (
    <span class="line">
      {modeText(claim)} {borrowed && <Badge>borrowed</Badge>}
    </span>
  );
}

export function Notice({ tone, children }: Parent & { tone: Tone }) {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </div>
  );
}

export function Empty({ title, children }: Parent & { title: string }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <div>{children}</div>}
    </div>
  );
}

export function Fact({ name, children }: Parent & { name: string }) {
  return (
    <div>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}

/** A bar that shows a share of the largest value in its list. */
export function Meter({ share }: { share: number }) {
  return (
    <span class="meter">
      <span style={{ width: `${100 * share}%` }} />
    </span>
  );
}

/** Follows the width of the element that is given the returned ref. */
export function useWidth() {
  const ref = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const element = ref.current!;
    const observer = new ResizeObserver(() => setWidth(element.clientWidth));
    observer.observe(element);
    setWidth(element.clientWidth);
    return () => observer.disconnect();
  }, []);
  return [ref, width] as const;
}
