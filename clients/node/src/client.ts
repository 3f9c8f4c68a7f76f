import type { SecureContextOptions } from "node:tls";

import { RATE_LIMIT_HEADERS } from "./headers.ts";
import { type Check, createFieldError, type Decision, RequestError, type Settlement, UnavailableError } from "./types.ts";
import { type Logger, MAX_BODY_BYTES, type Reply, RETRY_DELAY_MS, Worker } from "./worker.ts";

export { type Check, type Decision, type RenderedResponse, RequestError, type Settlement, UnavailableError } from "./types.ts";

/** Exceeds a worker's own wait for a nearby Redis (100 ms). */
const DEFAULT_TIMEOUT_MS = 250;

export interface ClientOptions {
  /** Base URLs, such as http://10.0.0.7:8081. One balancer in front of many workers is enough. */
  workers: readonly string[];
  /** The workers' --check-token. */
  token?: string;
  /** Applies to one worker. A call, with failover, takes at most twice as long. The default is 250. */
  timeoutMs?: number;
  /** Decides while no worker responds: "open" (the default) allows, and "closed" refuses. */
  onFailure?: "open" | "closed";
  /** For https workers, such as { ca }. */
  tls?: SecureContextOptions;
  /** Records when a worker fails or recovers. The default is console. */
  logger?: Logger;
}

/** Checks requests on remote workers, and applies a failure mode when none responds. */
export class Client {
  readonly #workers: Worker[];
  readonly #timeoutMs: number;
  readonly #failsOpen: boolean;
  #nextIndex = 0;

  /** Validates the options. It opens no connection. */
  constructor({ workers, token, timeoutMs = DEFAULT_TIMEOUT_MS, onFailure = "open", tls, logger = console }: ClientOptions) {
    if (!Array.isArray(workers) || workers.length === 0) throw new TypeError("workers: expected an array of at least one URL");
    if (!Number.isFinite(timeoutMs) || timeoutMs <= 0) throw new TypeError(`timeoutMs: expected a positive number, not ${timeoutMs}`);
    if (!["open", "closed"].includes(onFailure)) throw new TypeError(`onFailure: expected "open" or "closed", not ${onFailure}`);
    this.#workers = workers.map((url: string) => new Worker(url, { token, tls, logger }));
    this.#timeoutMs = timeoutMs;
    this.#failsOpen = onFailure === "open";
  }

  /** Returns a worker's decision, or the failure mode's, which is marked degraded. Throws RequestError for a 4xx. */
  async check(check: Check): Promise<Decision> {
    const endpoint = check.endpoint?.split("?", 1)[0]; // no rule sees the query, which may be long or secret
    try {
      return await this.#postWithFailover("/check", { ...check, endpoint }, decodeDecision);
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      return this.#applyFailureMode();
    }
  }

  /** Settles a ticket on any worker. Returns false if it was settled before. Throws RequestError or UnavailableError. */
  settle(settlement: Settlement): Promise<boolean> {
    return this.#postWithFailover("/settle", settlement, decodeCounted);
  }

  /** Closes every connection. Idle connections do not keep the process alive, so calling it is optional. */
  close(): void {
    for (const worker of this.#workers) worker.close();
  }

  #applyFailureMode(): Decision {
    if (this.#failsOpen) return { allowed: true, degraded: true, headers: {} };
    const seconds = RETRY_DELAY_MS / 1000;
    return {
      allowed: false,
      error: "rate_limited",
      reason: "store_unavailable",
      retry_after_seconds: seconds,
      degraded: true,
      headers: { "Retry-After": String(seconds) },
    };
  }

  /** Posts to each worker in round-robin order, until one rejects the request or decode accepts its reply. */
  async #postWithFailover<Result>(path: string, fields: object, decode: (reply: Reply) => Result): Promise<Result> {
    const body = JSON.stringify(fields);
    if (Buffer.byteLength(body) > MAX_BODY_BYTES) throw createFieldError("body", `longer than ${MAX_BODY_BYTES} bytes`);
    const deadline = performance.now() + 2 * this.#timeoutMs;
    const firstIndex = this.#nextIndex;
    this.#nextIndex = (firstIndex + 1) % this.#workers.length;
    for (const worker of [...this.#workers.slice(firstIndex), ...this.#workers.slice(0, firstIndex)]) {
      const timeoutMs = Math.min(this.#timeoutMs, deadline - performance.now());
      if (timeoutMs < this.#timeoutMs / 2) break; // a much shorter timeout would mark a healthy worker as failed
      if (!worker.allowRequest()) continue;
      try {
        const result = decode(requireSuccess(await worker.postBody(path, body, timeoutMs)));
        worker.recordSuccess();
        return result;
      } catch (error) {
        if (error instanceof RequestError || error instanceof UnavailableError) {
          worker.recordSuccess();
          throw error;
        }
        worker.recordFailure(error);
      }
    }
    throw new UnavailableError("no worker responded");
  }
}

/** Returns a reply of status 200 or 429, and throws for any other. */
function requireSuccess(reply: Reply): Reply {
  const { status } = reply;
  if (status === 200 || status === 429) return reply;
  const { error: code, message = `status ${status}`, field } = parseObject<{ error: string; message: string; field: string }>(reply.body);
  if (status >= 400 && status < 500) throw new RequestError(message, { status, code, field });
  throw code === "store_unavailable" ? new UnavailableError(message) : new Error(message);
}

/** Returns an empty object for a body that is not JSON, such as a balancer's error page. */
function parseObject<Fields>(body: string): Partial<Fields> {
  try {
    return { ...(JSON.parse(body) as Partial<Fields>) };
  } catch {
    return {};
  }
}

function decodeDecision(reply: Reply): Decision {
  const { allowed, ...fields } = parseObject<Decision>(reply.body);
  if (typeof allowed !== "boolean") throw new Error("the reply is not a decision");
  if (fields.degraded && !fields.rule) throw new Error("the worker has no rules yet");
  const headers: Record<string, string> = {};
  for (const name of ["Retry-After", ...RATE_LIMIT_HEADERS]) {
    const value = reply.headers[name.toLowerCase()];
    if (typeof value === "string") headers[name] = value;
  }
  return { allowed, ...fields, headers };
}

function decodeCounted(reply: Reply): boolean {
  const { counted } = parseObject<{ counted: boolean }>(reply.body);
  if (typeof counted !== "boolean") throw new Error("the reply is not the result of a settlement");
  return counted;
}
