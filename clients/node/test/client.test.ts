// What the shared scenarios cannot express: option validation, and replies that come from a balancer.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { test, type TestContext } from "node:test";

import { Client, type ClientOptions } from "../src/client.ts";
import { rateLimit } from "../src/express.ts";

const workers = ["http://127.0.0.1:8081"];

async function connectToServer(context: TestContext, listener: RequestListener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  const logger = { info: context.mock.fn(), warn: context.mock.fn() };
  const client = new Client({ workers: [`http://127.0.0.1:${(server.address() as AddressInfo).port}`], timeoutMs: 60_000, logger });
  context.after(() => {
    client.close();
    server.close();
  });
  return { client, logger };
}

await test("invalid options name the option", () => {
  const cases = [{ workers: [] }, { workers: workers[0] }, { workers: ["localhost:8081"] }, { timeoutMs: 0 }, { onFailure: "local" }, { token: "a\n" }];
  for (const options of cases) {
    assert.throws(() => new Client({ workers, ...options } as ClientOptions), new RegExp(Object.keys(options).join()));
  }
  assert.throws(() => rateLimit(new Client({ workers }), { corsOrigins: ["*"] }), /corsOrigins/);
});

await test("every 4xx is a rejection", async (context) => {
  for (const status of [400, 401, 403, 404, 413, 431]) {
    const { client } = await connectToServer(context, (_request, response) => response.writeHead(status).end("<html>"));
    await assert.rejects(client.check({}), { name: "RequestError", status });
  }
});

await test("a reply that is not a decision applies the failure mode", async (context) => {
  for (const [status, body] of [[502, "<html>"], [200, "<html>"], [200, "null"], [200, "{}"]] as const) {
    const { client } = await connectToServer(context, (_request, response) => response.writeHead(status).end(body));
    assert.deepEqual(await client.check({}), { allowed: true, degraded: true, headers: {} });
  }
});

await test("a failed worker is skipped for a second, and then probed", async (context) => {
  let now = 0;
  context.mock.method(performance, "now", () => now);
  let status = 502;
  const { client, logger } = await connectToServer(context, (_request, response) => response.writeHead(status).end('{"allowed":true}'));
  await client.check({});
  status = 200;
  now = 999;
  assert.equal((await client.check({})).degraded, true);
  now = 1000;
  assert.equal((await client.check({})).degraded, undefined);
  assert.deepEqual([logger.warn.mock.callCount(), logger.info.mock.callCount()], [1, 1]);
});
