import { CommandConnection } from "./command.js";
import type { Connection } from "./connection.js";
import { HttpConnection } from "./http.js";

export interface ConnectOptions {
  /** The address of `assize serve`. The default is `ASSIZE_SERVER`, outside a confined role. */
  server?: string;
  /** The store that the command opens, in place of `ASSIZE_STORE` or a server. */
  store?: string;
  /** The default is `ASSIZE_TOKEN`. */
  token?: string;
  /** How long a server may be silent during one call. The default is 30 seconds. */
  timeoutMs?: number;
  /** For how long a call to a server is repeated, if it has a key. The default is a minute. */
  patienceMs?: number;
}

/** A connection over HTTP if there is a server, and otherwise through the `assize` command. */
export function connect(options: ConnectOptions = {}): Connection {
  const { ASSIZE_SERVER, ASSIZE_SOCKET, ASSIZE_TOKEN } = process.env;
  const { store, token = ASSIZE_TOKEN, timeoutMs = 30_000, patienceMs = 60_000 } = options;
  const server = options.server ?? (store || ASSIZE_SOCKET ? undefined : ASSIZE_SERVER);
  if (server) return new HttpConnection(server, token, timeoutMs, patienceMs);
  return new CommandConnection(store, token);
}
