import { isDeepStrictEqual } from "node:util";
import { connect } from "./connect.js";
import type { Connection } from "./connection.js";
import { ApprovalRequired, Denied, ReportFailed } from "./errors.js";
import { isPlainObject, snapshot } from "./json.js";
import type { Decision, Derivation, Receipt } from "./protocol.js";

type Allowed = Decision & { receipt: Receipt };
type Guarded<R> = R extends AsyncGenerator<infer Item> ? AsyncGenerator<Item> : Promise<Awaited<R>>;
type InputOf<Tool> = FirstArgument<Tool[keyof Tool & "execute"]>;
type FirstArgument<F> = F extends (input: infer Input, ...rest: never[]) => unknown ? Input : never;

interface ToolRequest<Input> {
  service: string;
  action: string;
  /** Without it, the tool's input is the context. */
  context?: (input: Input) => object;
}

/** The request of each tool to offer. */
export type ToolMapping<Tools, Names extends keyof Tools = keyof Tools> = {
  [Name in Names]: ToolRequest<InputOf<Tools[Name]>>;
};

/** Runs effects only when a task lease allows them. */
export class Guard {
  readonly lease: string;
  readonly #connection: Connection;

  constructor(lease = process.env.ASSIZE_LEASE, connection: Connection = connect()) {
    if (!lease) throw new TypeError("a guard needs a lease: give its id, or set ASSIZE_LEASE");
    this.lease = lease;
    this.#connection = connection;
  }

  /** The decision alone. A check with a `key` is safe to repeat, and then says `repeated`. */
  async check(service: string, action: string, context: object, key?: string): Promise<Decision> {
    const request = { service, action, context: contextOf(context) };
    return this.#connection.check(this.lease, request, key);
  }

  /** On a fresh `allow`, runs `effect` with a copy of the context as it was judged. */
  async run<Context extends object, R>(
    service: string,
    action: string,
    context: Context,
    effect: (context: Context) => R | Promise<R>,
    key?: string,
  ): Promise<R> {
    const judged = contextOf(context);
    const allowed = requireAllow(await this.check(service, action, judged, key));
    return this.#report(allowed, await effect(judged));
  }

  /**
   * Guards each call of `effect`. Its one argument is the context, unless `toContext` makes one from
   * its arguments. An async generator is judged when it starts, and its result is its last value.
   */
  wrap<Args extends unknown[], R>(
    effect: (...args: Args) => R,
    service: string,
    action: string,
    toContext: (...args: Args) => object = soleArgument,
  ): (...args: Args) => Guarded<R> {
    const guard = this;
    function guarded(this: unknown, ...given: Args): unknown {
      const args = given.map(copyIfPlain) as Args;
      const allow = (): Promise<Allowed> => guard.#allow(service, action, () => toContext(...args));
      const start = (): R => effect.apply(this, args);
      return isStreaming(effect) ? guard.#stream(allow, start) : guard.#settle(allow, start);
    }
    return Object.defineProperty(guarded, "name", { value: effect.name }) as never;
  }

  /** Guards tools of the AI SDK's shape. One that has no mapping, or no `execute`, is left out. */
  tools<Tools extends Record<string, object>, Names extends keyof Tools>(
    tools: Tools,
    mapping: ToolMapping<Tools, Names>,
  ): Pick<Tools, Names> {
    const guarded = [];
    for (const [name, request] of Object.entries<ToolRequest<never>>(mapping)) {
      const tool = tools[name];
      if (!tool || !("execute" in tool) || typeof tool.execute !== "function") continue;
      const { service, action, context = soleArgument } = request;
      const unguarded = tool.execute;
      const execute = (input: never, ...options: unknown[]): unknown => {
        // The framework's options are not the model's to choose, and are passed on as they are.
        const copy = copyIfPlain(input);
        const allow = (): Promise<Allowed> => this.#allow(service, action, () => context(copy));
        const start = (): unknown => unguarded.call(tool, copy, ...options);
        if (isStreaming(unguarded)) return this.#stream(allow, start);
        return this.#settle(allow, () => finalOutput(start()));
      };
      guarded.push([name, { ...tool, execute }]);
    }
    return Object.fromEntries(guarded);
  }

  /** Adds a fact by hand. It is the host's to do, so a role or a `work` token cannot. */
  async derive(fact: Derivation): Promise<void> {
    const value = fact.value === undefined ? undefined : snapshot(fact.value, "value");
    await this.#connection.derive(this.lease, { ...fact, value });
  }

  /** Ends the lease, because its task is done. */
  complete(): Promise<void> {
    return this.#connection.complete(this.lease);
  }

  async #allow(service: string, action: string, toContext: () => object): Promise<Allowed> {
    const judged = contextOf(toContext());
    const allowed = requireAllow(await this.check(service, action, judged));
    // An argument that is not plain JSON has no copy, so its owner could have changed it.
    if (!isDeepStrictEqual(contextOf(toContext()), judged)) {
      throw new TypeError("the context changed while it was judged");
    }
    return allowed;
  }

  async #settle(allow: () => Promise<Allowed>, start: () => unknown): Promise<unknown> {
    const allowed = await allow();
    return this.#report(allowed, await start());
  }

  async *#stream(allow: () => Promise<Allowed>, start: () => unknown): AsyncGenerator<unknown> {
    const allowed = await allow();
    let last: unknown;
    for await (last of start() as AsyncIterable<unknown>) yield last;
    await this.#report(allowed, last);
  }

  async #report<R>({ derives, receipt }: Allowed, result: R): Promise<R> {
    try {
      if (derives) await this.#connection.report(this.lease, receipt.id, result ?? null);
    } catch (cause) {
      throw new ReportFailed(result, receipt, cause);
    }
    return result;
  }
}

function requireAllow(decision: Decision): Allowed {
  if (decision.decision === "require_approval") throw new ApprovalRequired(decision);
  if (decision.decision !== "allow" || !decision.receipt) throw new Denied(decision);
  if (decision.repeated) {
    const reason = "this key was allowed before, so the effect may have happened";
    throw new Denied({ ...decision, code: "repeated", reason });
  }
  return { ...decision, receipt: decision.receipt };
}

function contextOf<Context extends object>(context: Context): Context {
  if (!isPlainObject(context)) throw new TypeError("a context is a plain object");
  return snapshot(context, "context");
}

function soleArgument(...args: unknown[]): object {
  if (args.length > 1) throw new TypeError("several arguments need a function that maps them");
  return args.length === 0 ? {} : (args[0] as object);
}

/** Any other argument is refused later, unless the context leaves it out. */
function copyIfPlain<T>(argument: T): T {
  try {
    return snapshot(argument, "argument");
  } catch {
    return argument;
  }
}

function isStreaming(effect: object): boolean {
  return Object.prototype.toString.call(effect) === "[object AsyncGeneratorFunction]";
}

/** A plain function may return a stream too, which the SDK would not read from within a promise. */
async function finalOutput(output: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(output))) return output;
  let last: unknown;
  for await (const item of output as AsyncIterable<unknown>) last = item;
  return last;
}
