// Serves the D1 of a local workerd in the shape of Cloudflare's REST API. The SQL engine is real;
// the envelope and error codes are an imitation.
//
// usage: node d1-adapter.mjs FOLDER_WITH_NODE_MODULES PORT DATA_FOLDER
import { createRequire } from "node:module";

const [modules, port, data] = process.argv.slice(2);
const { Miniflare } = createRequire(`${modules}/`)("miniflare");

async function handle(request, env) {
  const refuse = (status, code, message) =>
    Response.json({ success: false, errors: [{ code, message }], messages: [], result: [] }, { status });
  const route = new URL(request.url).pathname.match(/^\/client\/v4\/accounts\/(\w+)\/d1\/database\/([\w-]+)\/query$/);
  const token = request.headers.get("Authorization")?.replace(/^Bearer /, "");
  if (token === "malformed") return refuse(400, 6003, "Invalid request headers");
  if (token === "revoked") return refuse(400, 9106, "Authentication failed (status: 400)");
  if (token !== "t" && token !== "reader") return refuse(401, 10000, "Authentication error");
  if (!route) return refuse(404, 7003, "Could not route");
  if (route[1] !== "account") return refuse(403, 7403, "The given account is not valid or is not authorized");
  if (route[2] !== "database") return refuse(404, 7404, "The database could not be found");
  const { sql, params = [] } = await request.json();
  if (!params.every((value) => typeof value === "string")) return refuse(400, 7400, "params must be strings");
  if (token === "reader" && !sql.startsWith("SELECT")) {
    return refuse(400, 7500, "You do not have permission to perform this operation.");
  }
  try {
    const outcome = await env.DB.prepare(sql).bind(...params).all();
    return Response.json({ success: true, errors: [], messages: [], result: [outcome] });
  } catch (error) {
    return refuse(400, 7500, error.message.replace("D1_ERROR: ", ""));
  }
}

await new Miniflare({
  script: `export default { fetch: ${handle} }`,
  modules: true,
  compatibilityDate: "2026-04-01",
  d1Databases: ["DB"],
  d1Persist: data,
  host: "127.0.0.1",
  port: Number(port),
  cf: false,
  telemetry: { enabled: false },
}).ready;
