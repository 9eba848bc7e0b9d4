// The JSON that Assize reads and writes, under its own names.

export type Json = null | boolean | number | string | Json[] | { [name: string]: Json };

export interface Decision {
  decision: "allow" | "deny" | "require_approval";
  code: string;
  reason: string | null;
  receipt: Receipt | null;
  /** Its key was allowed before, so the effect may have happened. */
  repeated: boolean;
  authority_delta: AuthorityDelta | null;
  /** The lease waits to derive a fact from the effect's result. */
  derives: boolean;
}

/** A decision's entry in the journal. An approval or a derived fact cites its `id`. */
export interface Receipt {
  id: string;
  mission: string;
  lease: string;
  agent: string;
  service: string;
  action: string;
  request_hash: string;
  code: string;
}

/** What a request asks for beyond its lease. */
export interface AuthorityDelta {
  service: string;
  action: string;
  context_field: string | null;
  requested_value: Json;
  current_fact_id: string | null;
}

/** A fact that the effect of an `allow` receipt brought to light. */
export interface Derivation {
  fact_id: string;
  kind?: string;
  receipt: string;
  from: string[];
  selector: string;
  value?: Json;
}

export interface Task {
  assessment: string;
  attempt: string;
  role: string;
  fence: string;
  lease_ms: number | null;
  task_lease: string | null;
  subject_dir: string | null;
  manifest: string;
  report: string | null;
  targets: string[];
  files: string[];
  changed: string[] | null;
  records: Json[];
  candidates: (Candidate & { contract: Contract })[];
}

export interface Contract {
  id: string;
  severity: string | null;
  claim: string;
  rejections: string[];
  negative_controls: string[];
  min_lineages: number;
}

/** A non-empty span of bytes in a frozen file. */
export interface Anchor {
  path: string;
  start: number;
  end: number;
}

export interface Candidate {
  id: string;
  weakness: string;
  control: string;
  claim: string;
  anchors: Anchor[];
  ecosystem?: string;
  evidence?: number[];
}

export interface Proof {
  candidate: string;
  purpose: "CLAIM_VALIDATION" | "CLAIM_REJECTION" | "NEGATIVE_CONTROL";
  condition: string;
  result: "PROVED" | "NOT_PROVED" | "INCONCLUSIVE";
  evidence: string;
}

export interface Contribution {
  disposition: "COMPLETE" | "PARTIAL";
  candidates?: Candidate[];
  proofs?: Proof[];
  limitations?: string[];
  challenges?: { candidate: string; reason: string }[];
  hypotheses?: Json;
  coverage_observations?: Json;
  follow_up_requests?: Json;
  uncertainty?: Json;
}
