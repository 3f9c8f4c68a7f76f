// Drives the official clients through the proxy, with the rules of llm_test.go. Usage: node clients.js PROXY_URL
import assert from "node:assert/strict";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const proxyURL = process.argv[2];
const expectedText = "abc ".repeat(5);
const createRequest = (content = "Hello") => ({ model: "large", max_tokens: 100, messages: [{ role: "user", content }] });

/** Returns both providers' clients for a tenant, and the statuses of their HTTP responses. */
function createClients(tenant, maxRetries = 0) {
  const statuses = [];
  const options = {
    apiKey: "test-key",
    maxRetries,
    defaultHeaders: { "X-Tenant": tenant },
    async fetch(...parameters) {
      const response = await fetch(...parameters);
      statuses.push(response.status);
      return response;
    },
  };
  return { statuses, openai: new OpenAI({ ...options, baseURL: `${proxyURL}/v1` }), anthropic: new Anthropic({ ...options, baseURL: proxyURL }) };
}

const providers = {
  openai: {
    create: ({ openai }, request) => openai.chat.completions.create(request),
    assertRejection(error, kind) {
      assert.ok(error instanceof OpenAI.RateLimitError, error);
      assert.deepEqual([error.code, error.type, error.param], ["rate_limit_exceeded", kind, null]);
      assert.match(error.headers.get(`x-ratelimit-reset-${kind}`), /^[\d.hm]+s$/);
    },
  },
  anthropic: {
    create: ({ anthropic }, request) => anthropic.messages.create(request),
    assertRejection(error, kind) {
      assert.ok(error instanceof Anthropic.RateLimitError, error);
      assert.equal(error.type, "rate_limit_error");
      assert.ok(Date.parse(error.headers.get(`anthropic-ratelimit-${kind}-reset`)) > 0);
    },
  },
};

async function testEveryAPI() {
  const { openai, anthropic } = createClients("acme");
  const request = createRequest();
  assert.equal((await openai.chat.completions.create(request)).choices[0].message.content, expectedText);

  const chunks = await Array.fromAsync(await openai.chat.completions.create({ ...request, stream: true }));
  assert.equal(chunks.map((chunk) => chunk.choices[0].delta.content ?? "").join(""), expectedText);
  assert.deepEqual(chunks.filter((chunk) => "usage" in chunk), []);

  const withUsage = await openai.chat.completions.stream({ ...request, stream_options: { include_usage: true } }).finalChatCompletion();
  assert.equal(withUsage.usage.completion_tokens, 5);

  assert.equal((await openai.responses.create({ model: "large", input: "Hello" })).output_text, expectedText);
  const events = await Array.fromAsync(await openai.responses.create({ model: "large", input: "Hello", stream: true }));
  assert.equal(events.at(-1).response.usage.output_tokens, 5);
  assert.deepEqual([...(await openai.embeddings.create({ model: "large", input: "Hello" })).data[0].embedding], [1]);

  assert.equal((await anthropic.messages.create(request)).content[0].text, expectedText);
  assert.equal(await anthropic.messages.stream(request).finalText(), expectedText);

  await assert.rejects(openai.chat.completions.create({ ...request, model: "" }), { status: 400, param: "model", type: "invalid_request_error" });
  await assert.rejects(anthropic.messages.create({ ...request, model: "" }), { status: 400, type: "invalid_request_error" });
}

/** Calls until the rule that is lowered for the tenant rejects. That wait is hours, so the client must not retry. */
async function testExhaustion(name, rule, kind) {
  const clients = createClients(`${name}-${rule}`, 2);
  let rejection;
  for (let i = 0; i < 100 && !rejection; i++) {
    await providers[name].create(clients, createRequest()).catch((error) => (rejection = error));
  }
  providers[name].assertRejection(rejection, kind);
  assert.match(rejection.message, new RegExp(`rule ${rule} `));
  assert.equal(clients.statuses[0], 200);
  assert.deepEqual(clients.statuses.filter((status) => status !== 200), [429]);
}

async function testConcurrentStreams(name) {
  const clients = createClients(`${name}-streams`);
  const openStream = () => providers[name].create(clients, { ...createRequest("hold the stream"), stream: true });
  const streams = [await openStream(), await openStream()];
  await assert.rejects(openStream(), { status: 429, message: /rule streams / });
  for (const stream of streams) stream.controller.abort();
}

/** The wait is up to 2 s. A client's own first backoff is 0.5 s, so its one retry passes only if it honors the wait. */
async function testRetry(name) {
  const clients = createClients(`${name}-retry`, 1);
  for (let i = 0; i < 10 && !clients.statuses.includes(429); i++) await providers[name].create(clients, createRequest());
  assert.deepEqual(clients.statuses.slice(-2), [429, 200]);
}

await testEveryAPI();
await Promise.all(
  Object.keys(providers).flatMap((name) => [
    testExhaustion(name, "requests", "requests"),
    testExhaustion(name, "tokens", "tokens"),
    testExhaustion(name, "budget", "tokens"),
    testConcurrentStreams(name),
    testRetry(name),
  ]),
);
