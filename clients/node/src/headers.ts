import type { ServerResponse } from "node:http";

import type { Decision } from "./types.ts";

/** The rate-limit headers of every style. */
export const RATE_LIMIT_HEADERS = [
  "RateLimit-Limit",
  "RateLimit-Remaining",
  "RateLimit-Reset",
  "X-RateLimit-Limit",
  "X-RateLimit-Remaining",
  "X-RateLimit-Reset",
  "RateLimit",
  "RateLimit-Policy",
];

/** Sets the decision's headers, unless the response has those of a limit with less remaining. It leaves one set. */
export function mergeHeaders(response: ServerResponse, { headers, remaining = 0 }: Decision): void {
  if (Object.keys(headers).length === 0 || parseRemaining(response) < remaining) return;
  replaceHeaders(response, headers);
}

/** Replaces the rate-limit headers of every style with headers. */
export function replaceHeaders(response: ServerResponse, headers: Record<string, string>): void {
  for (const name of RATE_LIMIT_HEADERS) response.removeHeader(name);
  response.setHeaders(new Map(Object.entries(headers)));
}

/** Returns the lowest remaining quota in the response's headers, or Infinity if they have none. */
function parseRemaining(response: ServerResponse): number {
  const getHeader = (name: string) => String(response.getHeader(name) ?? "");
  const parameters = getHeader("RateLimit").matchAll(/(?:^|[;,])\s*(?:r|a|remaining)=(\d+)/g);
  const values = [getHeader("RateLimit-Remaining"), getHeader("X-RateLimit-Remaining"), ...parameters.map((match) => match[1] ?? "")];
  return Math.min(...values.map((value) => parseInt(value, 10)).filter((value) => value >= 0));
}

/** Returns an origin as a browser sends it: in lower case, without a default port. */
export function normalizeOrigin(origin: string): string {
  const url = URL.parse(origin);
  if (!url?.host || origin.includes("*") || url.pathname.length > 1 || url.search) {
    throw new TypeError(`corsOrigins: ${JSON.stringify(origin)} is not an origin such as https://app.example.com`);
  }
  return `${url.protocol}//${url.host}`;
}

/** Lets any origin read a rejection without credentials, and those in credentialOrigins also with them. */
export function setCorsHeaders(response: ServerResponse, origin: string | undefined, credentialOrigins: string[]): void {
  if (!origin) return;
  response.appendHeader("Access-Control-Expose-Headers", ["Retry-After", ...RATE_LIMIT_HEADERS].join(", "));
  if (response.hasHeader("Access-Control-Allow-Origin")) return; // the policy of an earlier CORS middleware
  if (credentialOrigins.length > 0) response.appendHeader("Vary", "Origin");
  const allowsCredentials = credentialOrigins.includes(origin);
  response.setHeader("Access-Control-Allow-Origin", allowsCredentials ? origin : "*");
  if (allowsCredentials) response.setHeader("Access-Control-Allow-Credentials", "true");
}
