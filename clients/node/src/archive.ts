// Reads the tar archive in which a server sends a subject: GNU headers, and regular files alone.

import { type FileHandle, mkdir, open, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { AssizeError } from "./errors.js";

const BLOCK = 512;
const FILE = "0";
const LONG_NAME = "L";

interface Member {
  /** One character for each byte, since a file's name need not be UTF-8. */
  name: string;
  mode: number;
  bytes: Buffer;
}

/** Writes the archive's `subject` folder into `parent`, and gives its path. It makes no link. */
export async function unpack(archive: string, parent: string): Promise<string> {
  const place = (name: string): Buffer =>
    Buffer.concat([Buffer.from(`${parent}/`), Buffer.from(name, "latin1")]);
  const folder = join(parent, "subject");
  await mkdir(folder);
  const file = await open(archive);
  try {
    for await (const { name, mode, bytes } of members(file)) {
      if (name.split("/").some((part) => ["", ".", ".."].includes(part))) {
        throw damaged(`has the path ${JSON.stringify(name)}`);
      }
      if (!name.startsWith("subject/")) continue;
      await mkdir(place(dirname(name)), { recursive: true });
      await writeFile(place(name), bytes, { flag: "wx", mode: mode & 0o700 });
    }
  } finally {
    await file.close();
  }
  return folder;
}

async function* members(file: FileHandle): AsyncGenerator<Member> {
  const { size: length } = await file.stat();
  let position = 0;
  const next = async (size: number): Promise<Buffer> => {
    if (!(size >= 0 && position + size <= length)) throw damaged("is cut short");
    const { buffer } = await file.read(Buffer.alloc(size), 0, size, position);
    position += Math.ceil(size / BLOCK) * BLOCK;
    return buffer;
  };

  let longName: string | undefined;
  for (let header = await next(BLOCK); header.some(Boolean); header = await next(BLOCK)) {
    const kind = field(header, 156, 157);
    const bytes = await next(Number.parseInt(field(header, 124, 136), 8));
    if (kind === LONG_NAME) {
      longName = field(bytes, 0, bytes.length);
      continue;
    }
    if (kind !== FILE) throw damaged("has a member that is no regular file");
    const mode = Number.parseInt(field(header, 100, 108), 8);
    yield { name: longName ?? field(header, 0, 100), mode, bytes };
    longName = undefined;
  }
}

function field(bytes: Buffer, start: number, end: number): string {
  const [text = ""] = bytes.toString("latin1", start, end).split("\0", 1);
  return text;
}

function damaged(why: string): AssizeError {
  return new AssizeError({ code: "INTERNAL", message: `the subject's archive ${why}` });
}
