// A site is the few innermost frames of the program's own code, one a line, as `file:line function`.
import { existsSync, readFileSync } from "node:fs";
import { findSourceMap, SourceMap, type SourceMapPayload } from "node:module";
import { hostname } from "node:os";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { captureFrames, type Frame } from "./stack.js";

const SITE_FRAMES = 4;
/** This is enough to see through a `do` to the caller of a wrapper around it. */
const FRAMES_READ = 12;
const MAX_FRAME_LENGTH = 240;
/** A program that makes code as it runs has no end of files. */
const MAX_FILES = 4096;

/** The labels `program`, `host` and `pid`, one a line. */
export const PROCESS = [programName(), hostname(), String(process.pid)]
  .map((text) => text.replace(/\s/g, " ").slice(0, 80).toWellFormed())
  .join("\n");

/** "index.js" names no program, so the name of its package is better. */
function programName(): string {
  const main = process.argv[1] ?? process.argv0;
  const { name } = path.parse(main);
  if (!/^(index|main|server|app)$/.test(name)) return name;
  const root = projectOf(main);
  const manifest = root === undefined ? undefined : readJson(pathToFileURL(path.join(root, "package.json")));
  return (manifest as { name?: string } | undefined)?.name?.toString() ?? name;
}

/** Returns the site of whoever called `below`. */
export function callerSite(below: (...args: never[]) => unknown): string {
  return siteOf(captureFrames(FRAMES_READ, below));
}

/** The sites that begin with some frames, so that a site is built once and then always is the same string. */
class Sites {
  readonly text: string;
  readonly #longer = new Map<string, Sites>();

  constructor(readonly lines: readonly string[] = []) {
    this.text = lines.join("\n");
  }

  with(line: string): Sites {
    let sites = this.#longer.get(line);
    if (!sites) {
      // A function and a callback that it has on one line are one place.
      const repeats = this.lines.at(-1)?.split(/(?<=:\d+) /)[0] === line.split(/(?<=:\d+) /)[0];
      sites = repeats ? this : new Sites([...this.lines, line]);
      this.#longer.set(line, sites);
    }
    return sites;
  }
}

const scripts = new Map<string, Script>();
let allSites = new Sites();

export function siteOf(frames: readonly Frame[]): string {
  let sites = allSites;
  for (const frame of frames) {
    const file = frame.getFileName();
    const line = file ? scriptOf(file).describe(frame) : "";
    if (line === "") continue;
    sites = sites.with(line);
    if (sites.lines.length === SITE_FRAMES) break;
  }
  return sites.text;
}

function scriptOf(file: string): Script {
  let script = scripts.get(file);
  if (!script) {
    if (scripts.size === MAX_FILES) {
      scripts.clear();
      allSites = new Sites();
    }
    script = new Script(file);
    scripts.set(file, script);
  }
  return script;
}

/** In a bundle, this file's directory has the program's code too. */
const ownDirectory = /\/site\.[jt]s$/.exec(import.meta.url) ? path.dirname(pathOf(import.meta.url)) : undefined;

/** One file of running code. */
class Script {
  readonly #name: string;
  readonly #path: string;
  readonly #isOurs: boolean;
  readonly #lines = new Map<number, string>();
  #map: { map: SourceMap; base: URL } | null | undefined;

  constructor(name: string) {
    this.#name = name;
    this.#path = pathOf(name);
    this.#isOurs = !name.startsWith("node:") && !isLibrary(this.#path) && path.dirname(this.#path) !== ownDirectory;
  }

  /** Returns a frame's line of a site, or nothing if it is not the program's own. */
  describe(frame: Frame): string {
    if (!this.#isOurs) return "";
    const position = frame.getPosition();
    let line = this.#lines.get(position);
    if (line === undefined) {
      const [file, number] = this.#sourceOf(frame.getLineNumber() ?? 1, frame.getColumnNumber() ?? 1);
      const text = `${shortPath(file)}:${number} ${frame.getFunctionName() ?? ""}`;
      line = isLibrary(file) ? "" : text.trim().slice(0, MAX_FRAME_LENGTH).toWellFormed();
      this.#lines.set(position, line);
    }
    return line;
  }

  #sourceOf(line: number, column: number): [file: string, line: number] {
    if (this.#map === undefined) this.#map = this.#loadMap();
    const entry = this.#map?.map.findEntry(line - 1, column - 1);
    const base = this.#map?.base.href;
    if (!entry || !("originalSource" in entry) || !URL.canParse(entry.originalSource, base)) return [this.#path, line];
    return [pathOf(new URL(entry.originalSource, base).href), entry.originalLine + 1];
  }

  /** Node has the map only under --enable-source-maps, or a loader such as tsx. */
  #loadMap(): { map: SourceMap; base: URL } | null {
    const own = pathToFileURL(this.#path);
    try {
      const known = findSourceMap(this.#name);
      if (known) return { map: known, base: own };
      const [, link] = /\/\/# sourceMappingURL=(\S+)\s*$/.exec(readFileSync(own, "utf8")) ?? [];
      const url = link === undefined ? undefined : new URL(link, own);
      const payload = url && (readJson(url) as SourceMapPayload | undefined);
      return payload ? { map: new SourceMap(payload), base: url.protocol === "file:" ? url : own } : null;
    } catch {
      return null; // the lines of the running code will do
    }
  }
}

function readJson(url: URL): unknown {
  try {
    const inline = url.protocol === "data:" ? Buffer.from(url.href.split(",")[1] ?? "", "base64") : undefined;
    return JSON.parse((inline ?? readFileSync(url)).toString());
  } catch {
    return undefined;
  }
}

function pathOf(name: string): string {
  return name.startsWith("file:///") ? fileURLToPath(name) : name;
}

function isLibrary(file: string): boolean {
  return /[\\/]node_modules[\\/]/.test(file);
}

/** Returns the directory of the nearest package.json. */
function projectOf(file: string): string | undefined {
  const directory = path.dirname(file);
  if (!path.isAbsolute(file) || directory === file) return undefined;
  return existsSync(path.join(directory, "package.json")) ? directory : projectOf(directory);
}

function shortPath(file: string): string {
  const root = projectOf(file);
  return root === undefined ? path.basename(file) : path.relative(root, file).replaceAll(path.sep, "/");
}
