import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { number } from "../data/format";
import { setFilters } from "../data/route";
import { Icon } from "./icon";

/** The most rows that a page draws at once, however many there are. */
export const pageSize = 50;

export interface Column<T> {
  name: string;
  cell: (row: T, at: number) => ComponentChildren;
  /** Sets the width and alignment. Widths are fixed, so that live data does not shift columns. */
  kind?: "number" | "narrow" | "medium" | "wide";
  /** Whether a phone can do without the column. */
  minor?: boolean;
}

interface TableProps<T> {
  columns: Column<T>[];
  rows: T[];
  id: (row: T) => string;
  /** The position of the first row in the whole list. */
  offset?: number;
}

export function Table<T>({ columns, rows, id, offset = 0 }: TableProps<T>) {
  const classes = columns.map(({ kind = "", minor }) => (minor ? `${kind} minor` : kind));
  return (
    <table>
      <thead>
        <tr>
          {columns.map(({ name }, column) => (
            <th scope="col" class={classes[column]}>
              {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row, at) => (
          <tr key={id(row)}>
            {columns.map(({ cell }, column) => (
              <td class={classes[column]}>{cell(row, offset + at)}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

interface PagerProps {
  label: string;
  back?: () => void;
  forward?: () => void;
}

/** Its buttons are never disabled outright, which would drop the keyboard's focus on the last page. */
function Pager({ label, back, forward }: PagerProps) {
  if (!back && !forward) return null;
  return (
    <nav class="pager" aria-label="Pages">
      <span>{label}</span>
      <button aria-disabled={!back} onClick={back}>
        Previous
      </button>
      <button aria-disabled={!forward} onClick={forward}>
        Next
      </button>
    </nav>
  );
}

/** A table of a list that is all in hand, one page at a time. */
export function PagedTable<T>({ rows, ...table }: TableProps<T>) {
  const [wanted, setPage] = useState(0);
  const last = Math.max(Math.ceil(rows.length / pageSize) - 1, 0);
  const page = Math.min(wanted, last);
  const offset = page * pageSize;
  const shown = rows.slice(offset, offset + pageSize);
  return (
    <>
      <Table {...table} rows={shown} offset={offset} />
      <Pager
        label={`${number(offset + 1)} to ${number(offset + shown.length)} of ${number(rows.length)}`}
        back={page > 0 ? () => setPage(page - 1) : undefined}
        forward={page < last ? () => setPage(page + 1) : undefined}
      />
    </>
  );
}

/** Walks through a listing that the server pages, and starts over when the filter changes. */
export function useCursor(filter: string) {
  const [walk, setWalk] = useState({ filter, cursors: [] as string[] });
  const cursors = walk.filter === filter ? walk.cursors : [];
  const cursor = cursors.at(-1);
  const goTo = (to: string[]) => () => setWalk({ filter, cursors: to });
  const pager = (next: string) => (
    <Pager
      label={`Page ${number(cursors.length + 1)}`}
      back={cursor ? goTo(cursors.slice(0, -1)) : undefined}
      forward={next && next !== cursor ? goTo([...cursors, next]) : undefined}
    />
  );
  return { cursor, pager };
}

const typingPause = 150;

/** A box that sets one of the page's filters. The slash key leads to it. */
export function Search({ filter, value, label }: { filter: string; value: string; label: string }) {
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef<number | undefined>(undefined);

  useLayoutEffect(() => {
    if (document.activeElement !== input.current) input.current!.value = value;
  }, [value]);

  useLayoutEffect(() => {
    const focus = (event: KeyboardEvent) => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      input.current?.select();
      input.current?.focus();
    };
    addEventListener("keydown", focus);
    return () => {
      removeEventListener("keydown", focus);
      clearTimeout(timer.current);
    };
  }, []);

  function typed(): void {
    clearTimeout(timer.current);
    timer.current = window.setTimeout(() => setFilters({ [filter]: input.current?.value.trim() }), typingPause);
  }

  return (
    <label class="search">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        aria-label={label}
        placeholder={label}
        autocapitalize="off"
        autocomplete="off"
        spellcheck={false}
        onInput={typed}
      />
      <kbd aria-hidden>/</kbd>
    </label>
  );
}

/** Buttons that set one of the page's filters to one of several values. */
export function Choice({ filter, value, options }: { filter: string; value: string; options: Record<string, string> }) {
  return (
    <div class="choice" role="group" aria-label={filter}>
      {Object.entries(options).map(([option, label]) => (
        <button aria-pressed={option === value} onClick={() => setFilters({ [filter]: option })}>
          {label}
        </button>
      ))}
    </div>
  );
}
