// The dashboard's entry point. Under data/ are the calls and the arithmetic,
// under parts/ what pages share, and under pages/ one file for each section.

import { render } from "preact";
import { useErrorBoundary, useLayoutEffect, useRef } from "preact/hooks";
import { refused } from "./data/api";
import { useEvents } from "./data/events";
import { type Polled, usePoll } from "./data/poll";
import { href, type Route, route } from "./data/route";
import { useStore } from "./data/store";
import type { Cluster, Identity } from "./data/wire";
import { CrowdPage } from "./pages/crowd";
import { DeadlockPage, DeadlocksPage } from "./pages/deadlocks";
import { GraphPage } from "./pages/graph";
import { InversionsPage } from "./pages/inversions";
import { LockDetailPage, LocksPage } from "./pages/locks";
import { OverviewPage } from "./pages/overview";
import { PatternPage, PatternsPage } from "./pages/patterns";
import { SessionDetailPage } from "./pages/session";
import { SessionsPage } from "./pages/sessions";
import { SignInPage } from "./pages/signin";
import { SourcesPage } from "./pages/sources";
import { Heading } from "./parts/frame";
import { HealthBanner, Outage } from "./parts/health";
import { Text } from "./parts/name";
import { TopBar } from "./parts/topbar";

interface PageProps {
  at: Route;
  cluster: Polled<Cluster>;
  identity?: Identity;
}

function Page({ at: { section, id, query }, cluster, identity }: PageProps) {
  const [failure] = useErrorBoundary(console.error) as [unknown, unknown];
  if (failure)
    return (
      <Heading title="This page could not be drawn" below="Reload to try again. The browser's console has the cause." />
    );
  const key = query.get("key");
  switch (section) {
    case "":
      return <OverviewPage cluster={cluster} />;
    case "graph":
      return id ? <CrowdPage id={id} /> : <GraphPage />;
    case "deadlocks":
      return id ? <DeadlockPage id={id} /> : <DeadlocksPage query={query} />;
    case "patterns":
      return id ? <PatternPage id={id} /> : <PatternsPage query={query} />;
    case "inversions":
      return <InversionsPage id={id} identity={identity} />;
    case "locks":
      return key ? <LockDetailPage name={key} /> : <LocksPage query={query} />;
    case "sessions":
      return id ? <SessionDetailPage id={id} identity={identity} /> : <SessionsPage query={query} />;
    case "sources":
      return <SourcesPage />;
    default:
      return <Heading title="No such page" below={<a href={href("")}>Go to the overview</a>} />;
  }
}

function Confined({ prefixes }: { prefixes: string[] }) {
  return (
    <p class="quiet">
      Your token sees only keys that start with
      {prefixes.map((prefix, at) => [
        at ? " or " : " ",
        <code>
          <Text>{prefix}</Text>
        </code>,
      ])}
      .
    </p>
  );
}

function Dashboard() {
  const at = useStore(route);
  const cluster = usePoll<Cluster>("cluster", { live: true });
  const identity = usePoll<Identity>("whoami", { every: 30_000 }).data;
  useEvents();

  // A filter changes a page; anything else replaces it, and the keyboard starts at its top.
  const page = JSON.stringify([at.section, at.id, at.query.get("key")]);
  const main = useRef<HTMLElement>(null);
  const shown = useRef(page);
  // Before the page shows, or it could take the focus from a field that has just been given it.
  useLayoutEffect(() => {
    if (shown.current === page) return;
    shown.current = page;
    main.current?.focus({ preventScroll: true });
  }, [page]);

  return (
    <>
      <button class="skip" onClick={() => main.current?.focus()}>
        Skip to the page
      </button>
      <TopBar section={at.section} cluster={cluster} identity={identity} />
      <main ref={main} tabIndex={-1}>
        <HealthBanner cluster={cluster} />
        {identity?.keys && <Confined prefixes={identity.keys} />}
        <Page key={page} at={at} cluster={cluster} identity={identity} />
        <Outage cluster={cluster} />
      </main>
    </>
  );
}

function App() {
  return useStore(refused) ? <SignInPage /> : <Dashboard />;
}

render(<App />, document.getElementById("app")!);
