const paths = {
  key: "M7.5 8a2.75 2.75 0 1 1-5.5 0 2.75 2.75 0 0 1 5.5 0ZM7.5 8H14v2.5M11.25 8v2",
  pool: "M2.5 2.5h4v4h-4ZM9.5 2.5h4v4h-4ZM2.5 9.5h4v4h-4ZM9.5 9.5h4v4h-4Z",
  connections: "M6 2v3M10 2v3M4 5h8v3a4 4 0 0 1-8 0ZM8 12v2.5",
  statement: "M3 4.5 6.5 8 3 11.5M8.5 11.5H13",
  outside: "M3 4c0-2.6 10-2.6 10 0S3 6.6 3 4Zm0 0v8c0 2.6 10 2.6 10 0V4M3 8c0 2.6 10 2.6 10 0",
  child: "M4 2.5v5A2.5 2.5 0 0 0 6.5 10H13M10 7l3 3-3 3",
  call: "M2.5 5.5H13M10.5 3 13 5.5 10.5 8M13.5 10.5H3M5.5 8 3 10.5 5.5 13",
  await: "M2 8h4l3-4h5M6 8l3 4h5",
  search: "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0ZM10.5 10.5 14 14",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M5 3v10l8-5Z",
  theme: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0ZM8 2v12M8 5h5M8 8h6M8 11h5",
  waits: "M1 8h1.5M5.5 8H7M10 8h5M11.5 4.5 15 8l-3.5 3.5",
  held: "M1 8h14M11.5 4.5 15 8l-3.5 3.5",
  again: "M3.2 5.8A5.3 5.3 0 1 1 2.8 9M2.8 2.3v3.7h3.7",
  check: "M3 8.5 6.5 12 13 4.5",
};

/** A small picture. Without a label it is decoration, and screen readers skip it. */
export function Icon({ name, label }: { name: keyof typeof paths; label?: string }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" role="img" aria-label={label} aria-hidden={!label}>
      <path d={paths[name]} />
    </svg>
  );
}
