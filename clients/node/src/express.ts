import type { OutgoingHttpHeader, OutgoingHttpHeaders, ServerResponse } from "node:http";

import type { Client } from "./client.ts";
import { mergeHeaders, normalizeOrigin, replaceHeaders, setCorsHeaders } from "./headers.ts";
import { describeRequest, type ExpressRequest } from "./identity.ts";
import { type Check, type Decision, RequestError, type Settlement } from "./types.ts";

/** The statuses that refund plan rules. */
const RETRYABLE_STATUSES = [500, 502, 503, 504];
/** The statuses of a RequestError that the end client caused. Any other, such as 401, is an error of the app. */
const INVALID_REQUEST_STATUSES = [400, 413, 431];

export interface RateLimitOptions<Request> {
  /** Returns what only the app knows, such as the authenticated user. Its fields replace the default ones. */
  describe?: (request: Request) => Check | Promise<Check>;
  /** Origins that may read a rejection of a request with credentials. Any origin may read one without. */
  corsOrigins?: readonly string[];
}

type Usage = Omit<Settlement, "ticket" | "status">;

const usageByResponse = new WeakMap<ServerResponse, Usage>();

/** Records the actual cost of a request. The charge is corrected when the response ends. */
export function setCost(response: ServerResponse, cost: number): void {
  usageByResponse.set(response, { ...usageByResponse.get(response), cost: normalizeAmount(cost) });
}

/** Records actual amounts of a request, such as { tokens: 340 }. It replaces earlier amounts of the same units. */
export function setUnits(response: ServerResponse, units: Record<string, number>): void {
  const usage = usageByResponse.get(response);
  const amounts = Object.fromEntries(Object.entries(units).map(([name, amount]) => [name, normalizeAmount(amount)]));
  usageByResponse.set(response, { ...usage, units: { ...usage?.units, ...amounts } });
}

/** An amount that the worker rejects would fail the whole settlement, and leave a slot held. */
function normalizeAmount(amount: number): number {
  return Math.min(Math.max(Math.ceil(amount), 0), Number.MAX_SAFE_INTEGER);
}

/** Returns middleware that checks each request, sets the rate-limit headers, and settles when the response ends. */
export function rateLimit<Request extends ExpressRequest = ExpressRequest>(
  client: Client,
  { describe, corsOrigins = [] }: RateLimitOptions<Request> = {},
): (request: Request, response: ServerResponse, next: (error?: unknown) => void) => void {
  const credentialOrigins = corsOrigins.map(normalizeOrigin);

  async function checkRequest(request: Request): Promise<Decision> {
    const defaults = describeRequest(request);
    const described = await describe?.(request);
    const attributes = { ...defaults.attributes, ...described?.attributes };
    return client.check({ ...defaults, ...described, attributes, want_ticket: true });
  }

  /** Returns true if the request is allowed, and otherwise writes the response. */
  async function admitRequest(request: Request, response: ServerResponse): Promise<boolean> {
    let decision: Decision;
    try {
      decision = await checkRequest(request);
    } catch (error) {
      if (!(error instanceof RequestError && INVALID_REQUEST_STATUSES.includes(error.status))) throw error;
      setCorsHeaders(response, request.headers.origin, credentialOrigins);
      writeJson(response, 400, { error: error.code, message: error.message, field: error.field });
      return false;
    }
    if (decision.allowed) {
      addHeadersOnResponse(response, decision);
      onResponseEnd(response, (status) => settleRequest(client, decision, status, usageByResponse.get(response)));
    } else {
      setCorsHeaders(response, request.headers.origin, credentialOrigins);
      writeRejection(request, response, decision);
    }
    return decision.allowed;
  }

  return (request, response, next) => {
    admitRequest(request, response).then((isAllowed) => isAllowed && next(), next);
  };
}

function writeRejection(request: ExpressRequest, response: ServerResponse, { headers, response: rendered, ...body }: Decision): void {
  replaceHeaders(response, headers);
  if (!rendered) return writeJson(response, 429, body);
  for (const [name, value] of Object.entries(rendered.headers ?? {})) {
    response.appendHeader(name, Buffer.from(value).toString("latin1")); // Node.js encodes headers as Latin-1
    if (request.headers.origin) response.appendHeader("Access-Control-Expose-Headers", name);
  }
  writeBody(response, rendered.status, rendered.content_type, rendered.body);
}

function writeJson(response: ServerResponse, status: number, body: object): void {
  writeBody(response, status, "application/json", JSON.stringify(body));
}

function writeBody(response: ServerResponse, status: number, contentType: string, body: string): void {
  response.statusCode = status;
  response.setHeader("Content-Type", contentType);
  response.end(Buffer.from(body));
}

type HeadersArgument = OutgoingHttpHeaders | OutgoingHttpHeader[];

/** Adds the decision's headers as the response begins. Only then are the handler's own rate-limit headers known. */
function addHeadersOnResponse(response: ServerResponse, decision: Decision): void {
  const writeHead = response.writeHead.bind(response);
  response.writeHead = (status: number, messageOrHeaders?: string | HeadersArgument, lastHeaders?: HeadersArgument) => {
    const hasMessage = typeof messageOrHeaders === "string";
    applyHeadersArgument(response, hasMessage ? lastHeaders : (lastHeaders ?? messageOrHeaders));
    if (status !== 429) mergeHeaders(response, decision); // the headers of the limiter that rejected are the relevant ones
    return hasMessage ? writeHead(status, messageOrHeaders) : writeHead(status);
  };
}

/** Sets the headers that were passed to writeHead: an object, or an array of alternating names and values. */
function applyHeadersArgument(response: ServerResponse, headers: HeadersArgument | undefined): void {
  const entries = Array.isArray(headers)
    ? headers.flatMap((name, index) => (index % 2 === 0 ? [[String(name), headers[index + 1]] as const] : []))
    : Object.entries(headers ?? {});
  for (const [name] of entries) response.removeHeader(name);
  for (const [name, value] of entries) response.appendHeader(name, value as string | string[]);
}

/**
 * Calls callback once, when the response is closed and the handler has responded, so that a disconnect does not free a
 * slot while the handler runs. The status is undefined if the disconnect may have caused it, so that it is not refunded.
 */
function onResponseEnd(response: ServerResponse, callback: (status?: number) => void): void {
  const { promise, resolve } = Promise.withResolvers<number | undefined>();
  void promise.then(callback);
  response.once("close", () => {
    const mayResultFromDisconnect = !response.writableFinished && RETRYABLE_STATUSES.includes(response.statusCode);
    if (response.headersSent) resolve(mayResultFromDisconnect ? undefined : response.statusCode);
  });
  for (const method of ["write", "end", "destroy"] as const) {
    const original = response[method].bind(response) as (...parameters: unknown[]) => never;
    response[method] = (...parameters: unknown[]) => {
      if (response.closed || method === "destroy") resolve(undefined);
      return original(...parameters);
    };
  }
}

function settleRequest(client: Client, decision: Decision, status: number | undefined, usage: Usage | undefined): void {
  const { ticket } = decision;
  const hasEffect = decision.holds_slot || decision.needs_status || usage || RETRYABLE_STATUSES.includes(status ?? 0);
  if (!ticket || !hasEffect) return;
  client.settle({ ...usage, ticket, status: status && status < 600 ? status : undefined }).catch((error: unknown) => {
    // The client logs an unavailable worker. At worst the slot expires after its rule's window.
    if (error instanceof RequestError && error.code !== "expired_ticket") process.emitWarning(`settlement rejected: ${error.message}`);
  });
}
