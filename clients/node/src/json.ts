/** It also ends the walk through a value that contains itself. */
const DEEPEST = 128;

/** A deep copy. It throws a `TypeError` for anything that JSON would drop or change. */
export function snapshot<T>(value: T, place: string, depth = 0): T {
  if (depth > DEEPEST) {
    throw new TypeError("a value that contains itself, or is nested this deep, is not plain JSON");
  }
  if (value === null || typeof value === "boolean" || typeof value === "string") return value;
  if (typeof value === "number" && isExact(value)) return value;
  if (isPlainArray(value)) {
    return Array.from(value, (item, index) => snapshot(item, `${place}[${index}]`, depth + 1)) as T;
  }
  if (isPlainObject(value)) {
    const members = Object.entries(value).map(([name, member]) => [
      name,
      snapshot(member, `${place}.${name}`, depth + 1),
    ]);
    return Object.fromEntries(members);
  }
  throw new TypeError(`${place} is not plain JSON`);
}

/** JSON writes -0 as 0, and rounds the digits of an integer past 2^53. */
function isExact(number: number): boolean {
  return Math.abs(number) <= Number.MAX_SAFE_INTEGER && !Object.is(number, -0);
}

function isPlainArray(value: unknown): value is unknown[] {
  // Its own keys are its indexes and `length`.
  return Array.isArray(value) && Reflect.ownKeys(value).length === value.length + 1;
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const hidesNothing = Reflect.ownKeys(value).length === Object.keys(value).length;
  return hidesNothing && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}
