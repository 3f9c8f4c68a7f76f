// An OpenID provider for the tests. Usage: node provider.js PORT REDIRECT_URL
// Any name signs in. It has its own sign-in page, because the library's loads a font from the internet.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, redirectUrl] = process.argv.slice(2);
const groupsByName = { ann: ["staff", "search-leads"], bob: ["staff", "ads-leads"] };

const provider = new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "weir", client_secret: "secret-of-the-tests", redirect_uris: [redirectUrl] }],
  claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
  features: { devInteractions: { enabled: false } },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: groupsByName[sub] ?? ["staff"] }),
  }),
});

async function serveInteraction(request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    response.end(`<!doctype html><link rel="icon" href="data:,"><form method="post"><input name="login"><button>Continue</button></form>`);
    return;
  }
  const accountId = new URLSearchParams(await text(request)).get("login");
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const serveProvider = provider.callback();
createServer((request, response) => (request.url.startsWith("/interaction/") ? serveInteraction : serveProvider)(request, response))
  .listen(port, "127.0.0.1");
