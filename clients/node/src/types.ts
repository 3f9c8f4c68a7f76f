/** The body of POST /check. The field names are those of the worker's API. */
export interface Check {
  key?: string;
  /** Another credential on the same request. Each key is charged. */
  second_key?: string;
  /** Adds that namespace's rules to the global ones. The default is the worker's --namespace. */
  namespace?: string;
  tenant?: string;
  user?: string;
  ip?: string;
  tier?: string;
  /** The path as it was sent. The client drops the query. */
  endpoint?: string;
  method?: string;
  priority?: "critical" | "high" | "normal" | "low";
  attributes?: Record<string, string>;
  /** The default is 1. A cost of 0 charges nothing. */
  cost?: number;
  /** Amounts for rules with a unit, such as { tokens: 500 }. */
  units?: Record<string, number>;
  /** Marks units as an estimate, which a rule lowers to its capacity. */
  estimate?: boolean;
  peek?: boolean;
  request_id?: string;
  want_ticket?: boolean;
  preflight?: boolean;
}

/** The reply to a check. */
export interface Decision {
  allowed: boolean;
  /** Whether a failure mode, of the client or of a rule, made the decision. */
  degraded?: boolean;
  error?: "rate_limited";
  reason?: string;
  rule?: string;
  scope?: string;
  unit?: string;
  limit?: number;
  remaining?: number;
  reset_seconds?: number;
  retry_after_seconds?: number;
  holds_slot?: boolean;
  /** Whether the ticket must be settled with the response's status, whatever it is. */
  needs_status?: boolean;
  counts_slots?: boolean;
  ticket?: string;
  /** What the refusing rule sends to the end client in place of the standard 429. */
  response?: RenderedResponse;
  /** Retry-After and the rate-limit headers, in the style of the worker's --headers. */
  headers: Record<string, string>;
}

/** A rule's response, with its placeholders filled in. */
export interface RenderedResponse {
  status: number;
  headers?: Record<string, string>;
  content_type: string;
  body: string;
}

/** The body of POST /settle. */
export interface Settlement {
  ticket: string;
  /** The HTTP status of the response. 500, 502, 503 and 504 refund plan rules. */
  status?: number;
  /** The actual cost, which replaces the check's. */
  cost?: number;
  /** The actual amounts. A unit that is omitted keeps the check's amount. */
  units?: Record<string, number>;
}

/** An invalid request, or any other 4xx reply that is not a decision. The failure mode does not apply to it. */
export class RequestError extends Error {
  override name = "RequestError";
  readonly status: number;
  /** The worker's error code, such as invalid_request, invalid_ticket or unauthorized. */
  readonly code: string;
  readonly field: string | undefined;

  constructor(message: string, { status = 400, code = "invalid_request", field }: { status?: number; code?: string; field?: string }) {
    super(message);
    this.status = status;
    this.code = code;
    this.field = field;
  }
}

/** A settlement failed because no worker responded, or the worker could not reach Redis. It is safe to retry. */
export class UnavailableError extends Error {
  override name = "UnavailableError";
}

export function createFieldError(field: string, problem: string): RequestError {
  return new RequestError(`${field}: ${problem}`, { field });
}
