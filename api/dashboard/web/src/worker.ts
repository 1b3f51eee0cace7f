// Lays out the wait-for graph. A dense one takes seconds, which must not freeze the page.

import { Arranger, type Direction } from "./data/layout";
import type { Drawing } from "./data/wire";

const arranger = new Arranger();

onmessage = ({ data: [drawing, direction] }: MessageEvent<[Drawing, Direction]>) => {
  postMessage(arranger.arrange(drawing, direction));
};
