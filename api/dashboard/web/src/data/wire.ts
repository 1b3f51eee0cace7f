// The answers of the REST API, as far as the dashboard reads them. Packages
// wire and waitgraph define them.

/** A duration as Go writes it, such as "1m2.5s". */
export type Duration = string;
/** A time in RFC 3339. */
export type Instant = string;

export interface Identity {
  name: string;
  role: "viewer" | "client" | "operator";
  open: boolean;
  /** The prefixes of the keys that it may see, unless that is all. */
  keys?: string[];
}

export interface Cluster {
  view: number;
  active: boolean;
  detector: string;
  self: string;
  reason?: string;
  grace?: Duration;
  not_ready?: string;
  nodes: ClusterNode[];
  trace_url?: string;
}

export interface ClusterNode {
  id: string;
  name: string;
  url: string;
  state: string;
  voter: boolean;
}

export interface Stats {
  node: string;
  sessions: number;
  holds: number;
  waiting: number;
  grants: number;
  victims: number;
  wait_times: { counts: number[] };
  owners?: OwnerStats[];
}

export interface OwnerStats {
  owner: string;
  sessions: number;
  holds: number;
  waiting: number;
  max_sessions?: number;
  max_holds?: number;
}

export interface Incident {
  id: string;
  time: Instant;
  snapshot: string;
  victim: string;
  reason: string;
  pattern: string;
  summary: string;
  cause: string;
  cure: string;
  cycle: Step[];
  length: number;
  final?: boolean;
}

/** A wait for a session and not for a key: for a child, another service, its own work, or its connection. */
export type Via = "child" | "call" | "await" | "statement";

export type Labels = Record<string, string>;

export interface Step {
  owner?: string;
  session: string;
  name: string;
  node: string;
  key: string;
  mode: string;
  blocker: string;
  waited: Duration;
  limit?: number;
  count?: number;
  source?: string;
  held_mode?: string;
  held_for?: Duration;
  held_count?: number;
  pool_held?: number;
  pool_holders?: number;
  via?: Via;
  what?: string;
  uncertain?: boolean;
  site?: string;
  held_site?: string;
  labels?: Labels;
}

export interface IncidentPage {
  deadlocks: Incident[];
  next: string;
}

export interface Pattern {
  pattern: string;
  cause: string;
  cure: string;
  count: number;
  first_seen: Instant;
  last_seen: Instant;
  latest: string;
}

export interface Stuck {
  owner?: string;
  kind: "holder" | "deadlock" | "suspected";
  suspected?: boolean;
  time: Instant;
  session: string;
  name: string;
  summary: string;
  cycle?: Step[];
  cure?: string;
}

export interface Claim {
  key: string;
  mode: string;
  limit?: number;
  count?: number;
}

export interface Hold extends Claim {
  site?: string;
  fence: number;
  since: Instant;
  borrowed?: boolean;
}

export interface DeclaredWait {
  what: string;
  certain: boolean;
  site?: string;
  since: Instant;
}

export interface Session {
  id: string;
  name: string;
  ttl: Duration;
  durable: boolean;
  priority: number;
  labels: Record<string, string>;
  on_deadlock: string;
  started_at: Instant;
  owner?: string;
  node: string;
  state: "active" | "waiting" | "aborted" | "lingering";
  at_least?: Duration;
  at_most?: Duration;
  left_by?: string;
  connections?: number;
  locks: Hold[];
  lock_count: number;
  waiting_for: Claim[];
  waiting_site?: string;
  waited?: Duration;
  valid_for_ms: number;
  reason?: string;
  incident?: string;
  freed_because?: string;
  parent?: string;
  children?: number;
  serves?: boolean;
  awaits?: DeclaredWait[];
}

export interface SessionPage {
  sessions: Session[];
  next: string;
}

/** A holder of a key, or a waiter for it. */
export interface Party {
  owner?: string;
  lingers_until?: Instant;
  session: string;
  name: string;
  site?: string;
  labels?: Labels;
  mode: string;
  fence?: number;
  limit?: number;
  count?: number;
  since: Instant;
  borrowed?: boolean;
}

export interface Lock {
  key: string;
  holders: Party[];
  waiters: Party[];
}

export interface LockPage {
  locks: Lock[];
  next: string;
}

export type ResourceKind = "key" | "pool" | "connections" | "outside";

/** Stands for a key that the token may not see. */
export const hiddenKey = "(hidden)";

export interface Overview {
  snapshot: string;
  waiting: number;
  waiting_outside: number;
  deadlocked: number;
  contended: number;
  keys: ContendedKey[];
  blockers: Blocker[];
  graph: Drawing;
}

export interface ContendedKey {
  key: string;
  kind: ResourceKind;
  source?: string;
  holders: number;
  waiters: number;
  waited: Duration;
  limit?: number;
  held?: number;
}

export interface Blocker {
  session: string;
  name: string;
  node: string;
  outside?: boolean;
  key: string;
  waiters: number;
  waited: Duration;
}

export interface Drawing {
  nodes: Figure[];
  edges: Arrow[];
  hidden: number;
}

export interface Figure {
  id: string;
  /** Only the page makes a figure of the kind "rest", for those that the node left out. */
  kind: "session" | "crowd" | "rest" | ResourceKind | Via;
  label: string;
  session?: string;
  node?: string;
  source?: string;
  count?: number;
  members?: Member[];
  /** Of the rest: the key whose page lists them. */
  key?: string;
  limit?: number;
  held?: number;
  holders?: number;
  waiters?: number;
  waited?: Duration;
  waiting?: boolean;
  deadlocked?: boolean;
  outside?: boolean;
}

export interface Source {
  name: string;
  system: string;
  can_cancel: boolean;
  last_report: Instant;
  silent: boolean;
  waits: number;
  cannot_see: string[];
}

export interface Member {
  session: string;
  name: string;
}

export interface Arrow {
  id: string;
  from: string;
  to: string;
  kind: "waits" | "held_by" | Via;
  mode: string;
  count?: number;
  what?: string;
  uncertain?: boolean;
  deadlocked?: boolean;
}

/** One side of an inversion: a session that held held_key asked for key. */
export interface Order {
  held_key: string;
  held_kind: string;
  held_mode: string;
  held_site?: string;
  key: string;
  kind: string;
  mode: string;
  site?: string;
  other_lines?: string[];
  name: string;
  program?: string;
  count: number;
  places: number;
  departs: boolean;
}

export interface Inversion {
  id: string;
  time: Instant;
  last_seen: Instant;
  count: number;
  cure: string;
  sides: Order[];
}
