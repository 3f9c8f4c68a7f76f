// The Node.js side of the scenarios in ../../testdata. clients/driver_test.go describes the routes.
import { Client, type ClientOptions, RequestError, UnavailableError } from "@weir-limiter/client";
import { rateLimit, setCost, setUnits } from "@weir-limiter/client/express";
import express, { type Request, type RequestHandler } from "express";

interface Configuration extends Pick<ClientOptions, "workers" | "token"> {
  timeout_ms: number;
  on_failure: ClientOptions["onFailure"];
  cors_origins: string[];
}

let client: Client;
let middleware: RequestHandler;
let release = Promise.withResolvers<void>();
let heldCount = 0;

const commands: Record<string, (body: never) => unknown> = {
  configure({ workers, token, timeout_ms, on_failure, cors_origins }: Configuration) {
    client = new Client({ workers, token, timeoutMs: timeout_ms, onFailure: on_failure });
    middleware = rateLimit(client, { corsOrigins: cors_origins, describe: (request: Request) => ({ tenant: request.get("Test-Tenant") }) });
    return {};
  },
  check: (check) => client.check(check),
  settle: async (settlement) => ({ counted: await client.settle(settlement) }),
  held: () => ({ count: heldCount }),
  release() {
    release.resolve();
    release = Promise.withResolvers();
    return {};
  },
};

const app = express();
app.post("/driver/:command", express.json({ limit: "4mb" }), async (request, response) => {
  try {
    response.json(await commands[request.params.command]?.(request.body as never));
  } catch (error) {
    if (error instanceof RequestError) response.json({ failure: error.code, field: error.field });
    else if (error instanceof UnavailableError) response.json({ failure: "unavailable" });
    else throw error;
  }
});
app.use((request, response, next) => middleware(request, response, next));
app.use(async (request, response) => {
  const { status = "200", cost, tokens, header, hold, fail } = request.query as Record<string, string | undefined>;
  if (hold) {
    heldCount++;
    await release.promise;
    heldCount--;
  }
  if (fail) throw new Error("the handler failed");
  if (cost) setCost(response, Number(cost));
  if (tokens) setUnits(response, { tokens: Number(tokens) });
  response.writeHead(Number(status), header?.split(":") ?? []).end("handled");
});
app.listen(Number(process.env.PORT), "127.0.0.1");
