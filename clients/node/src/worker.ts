import http from "node:http";
import https from "node:https";
import type { SecureContextOptions } from "node:tls";

/** The worker's limit on a request body. No reply is larger. */
export const MAX_BODY_BYTES = 1 << 20;
/** How long a failed worker is skipped. An outage then costs one timeout a second, not one per check. */
export const RETRY_DELAY_MS = 1000;
/** Below the worker's idle timeout of 5 minutes, so that the client closes first. */
const IDLE_TIMEOUT_MS = 90_000;

export type Logger = Pick<Console, "info" | "warn">;

export interface Reply {
  status: number;
  headers: http.IncomingHttpHeaders;
  body: string;
}

interface WorkerOptions {
  token?: string;
  tls?: SecureContextOptions;
  logger: Logger;
}

/** One remote worker, with its connection pool and circuit breaker. */
export class Worker {
  readonly #url: string;
  readonly #transport: typeof http | typeof https;
  readonly #agent: http.Agent;
  readonly #headers: Record<string, string> = { "Content-Type": "application/json" };
  readonly #logger: Logger;
  /** Undefined while the worker is healthy. */
  #retryAt: number | undefined;

  constructor(url: string, { token, tls, logger }: WorkerOptions) {
    const protocol = URL.parse(url)?.protocol;
    if (protocol !== "http:" && protocol !== "https:") {
      throw new TypeError(`workers: ${JSON.stringify(url)} is not a URL such as http://10.0.0.7:8081`);
    }
    if (token) {
      this.#headers.Authorization = `Bearer ${token}`;
      http.validateHeaderValue("token", token);
    }
    this.#url = url.replace(/\/$/, "");
    this.#transport = protocol === "https:" ? https : http;
    this.#agent = new this.#transport.Agent({ ...tls, keepAlive: true, timeout: IDLE_TIMEOUT_MS });
    this.#logger = logger;
  }

  /** Reports whether the worker is healthy, or this is the one probe after RETRY_DELAY_MS. */
  allowRequest(): boolean {
    if (this.#retryAt === undefined) return true;
    if (performance.now() < this.#retryAt) return false;
    this.#retryAt = performance.now() + RETRY_DELAY_MS;
    return true;
  }

  recordSuccess(): void {
    if (this.#retryAt !== undefined) this.#logger.info(`rate-limit worker ${this.#url} has recovered`);
    this.#retryAt = undefined;
  }

  recordFailure(error: unknown): void {
    if (this.#retryAt === undefined) this.#logger.warn(`rate-limit worker ${this.#url} is unavailable: ${String(error)}`);
    this.#retryAt = performance.now() + RETRY_DELAY_MS;
  }

  /** Posts body. timeoutMs covers name resolution, the connection and the whole reply. */
  async postBody(path: string, body: string, timeoutMs: number): Promise<Reply> {
    const controller = new AbortController();
    // Timers run before I/O. After a blocked event loop, setImmediate lets a reply that has already arrived be read.
    const timer = setTimeout(() => setImmediate(() => controller.abort()), timeoutMs);
    try {
      return await readReply(await this.#sendRequest(path, body, timeoutMs, controller.signal));
    } catch (error) {
      throw controller.signal.aborted ? new Error(`no reply within ${Math.round(timeoutMs)} ms`) : error;
    } finally {
      clearTimeout(timer);
    }
  }

  close(): void {
    this.#agent.destroy();
  }

  #sendRequest(path: string, body: string, timeoutMs: number, signal: AbortSignal): Promise<http.IncomingMessage> {
    const { promise, resolve, reject } = Promise.withResolvers<http.IncomingMessage>();
    const headers = { ...this.#headers, "Weir-Timeout": `${Math.ceil(timeoutMs)}ms` };
    const request = this.#transport.request(this.#url + path, { method: "POST", agent: this.#agent, headers, signal });
    let hasResponse = false;
    request.on("response", (response) => {
      hasResponse = true;
      resolve(response);
    });
    request.on("error", (error) => {
      const wasIdleConnectionClosed = request.reusedSocket && !hasResponse && !signal.aborted;
      if (wasIdleConnectionClosed) resolve(this.#sendRequest(path, body, timeoutMs, signal));
      else reject(error);
    });
    request.end(body);
    return promise;
  }
}

async function readReply(response: http.IncomingMessage): Promise<Reply> {
  let body = "";
  for await (const chunk of response.setEncoding("utf8")) {
    body += chunk as string;
    if (body.length > MAX_BODY_BYTES) throw new Error(`the reply is longer than ${MAX_BODY_BYTES} bytes`);
  }
  return { status: response.statusCode ?? 0, headers: response.headers, body };
}
