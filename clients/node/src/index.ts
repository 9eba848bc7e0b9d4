export type { Attempt } from "./attempt.js";
export { type ConnectOptions, connect } from "./connect.js";
export type { Connection } from "./connection.js";
export { ApprovalRequired, AssizeError, Denied, Refused, ReportFailed } from "./errors.js";
export { Guard, type ToolMapping } from "./guard.js";
export type * from "./protocol.js";
export { type OutsideOptions, runCommand, runOutside, type Work } from "./worker.js";
