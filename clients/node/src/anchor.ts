import { readFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import type { Anchor } from "./protocol.js";

const BYTE_ORDER_MARK = "\xef\xbb\xbf";

/** The bytes of the lines `first` to `last` of a file in `folder`, without the last line's ending. */
export function anchorIn(folder: string, file: string, first: number, last: number): Anchor {
  const path = relative(folder, resolve(folder, file));
  if (path.split("/")[0] === "..") throw new RangeError(`${file} is outside the subject`);

  // In Latin-1, an index is a byte offset.
  const content = readFileSync(join(folder, path), "latin1");
  const skipped = content.startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK.length : 0;
  const lines = content.slice(skipped).match(/[^\n]*\n|[^\n]+/g) ?? [];
  if (first > last || lines[first - 1] === undefined || lines[last - 1] === undefined) {
    throw new RangeError(`${path} has ${lines.length} lines, and so no lines ${first} to ${last}`);
  }

  const start = skipped + lines.slice(0, first - 1).join("").length;
  const span = lines.slice(first - 1, last).join("");
  // An anchor cannot be empty, so an empty line keeps its ending.
  const kept = span.replace(/\r?\n$/, "") || span;
  return { path, start, end: start + kept.length };
}
