import type { IncomingMessage } from "node:http";

import { type Check, createFieldError } from "./types.ts";

/** The part of an Express request that the middleware reads. `ip` and `hostname` follow the setting "trust proxy". */
export interface ExpressRequest extends IncomingMessage {
  originalUrl?: string;
  ip?: string;
  hostname?: string;
}

/** Returns the check for a request. Throws RequestError if the app could interpret the request differently. */
export function describeRequest(request: ExpressRequest): Check {
  const [key, secondKey, thirdKey] = collectKeys(request);
  if (thirdKey) throw createFieldError("key", "the request has more than two different keys");
  const { origin, authorization, "access-control-request-method": requestedMethod } = request.headers;
  const host = request.hostname?.replace(/^\[|\]$|\.$/g, "").toLowerCase();
  return {
    key,
    second_key: secondKey,
    ip: request.ip ?? request.socket.remoteAddress ?? "127.0.0.1", // the peer of a Unix socket has no address
    method: request.method,
    endpoint: extractPath(request.originalUrl ?? request.url ?? "/"),
    attributes: host ? { host } : {},
    // A browser sends no credentials in a preflight, so a request that has them is an ordinary call.
    preflight: request.method === "OPTIONS" && !!origin && !!requestedMethod && authorization === undefined && !key,
  };
}

/** Returns the path of a request target, in origin or absolute form, as it was sent. */
function extractPath(target: string): string {
  const path = target.replace(/^[a-z][a-z\d+.-]*:\/\/[^/\\?#]*/i, "").replace(/\?.*/s, "");
  // HTTP forbids both characters. Some routers end the path at one and others don't, so no rule could match for all.
  if (/[# ]/.test(path)) throw createFieldError("endpoint", "the path contains # or a space: percent-encode it");
  return decodeBytes(path) || "/";
}

/** Returns every distinct credential, because an app may use the first of a repeated header or the last. */
function collectKeys({ headersDistinct }: IncomingMessage): string[] {
  const keys = (headersDistinct.authorization ?? []).map((value) => parseCredential(decodeBytes(value)));
  for (const [name, values = []] of Object.entries(headersDistinct)) {
    if (name.replaceAll("_", "-") === "x-api-key") keys.push(...values.map((value) => decodeBytes(value).trim()));
  }
  return [...new Set(keys)].filter((key) => key !== "");
}

/** Node.js decodes a request's head as Latin-1, and workers compare UTF-8. */
function decodeBytes(text: string): string {
  return Buffer.from(text, "latin1").toString();
}

/** Returns the credential of a Bearer, Basic, Token or ApiKey header, or "". Equivalent spellings give one result. */
function parseCredential(authorization: string): string {
  const [, scheme = "", rest = ""] = /^(\S+)\s(.*)/s.exec(authorization) ?? [];
  const credential = rest.trim();
  switch (scheme.toLowerCase()) {
    case "bearer":
    case "apikey":
      return credential;
    case "token":
      return /^token=[" ]*([^,;\t"]*)/.exec(credential)?.[1]?.trim() ?? credential; // token="abc", as Rails sends it
    case "basic": {
      const decoded = Buffer.from(credential.replace(/=.*/s, "").replace(/[^\w+/-]/g, ""), "base64");
      return decoded.includes(":") ? decoded.toString("base64") : credential; // some services put a plain key here
    }
    default:
      return "";
  }
}
