import express from "express";
import { Client } from "@weir-limiter/client";
import { rateLimit } from "@weir-limiter/client/express";

const workers = (process.env.WEIR_WORKERS ?? "http://127.0.0.1:8081").split(",");
const app = express();
app.use(rateLimit(new Client({ workers })));
app.get("/", (_request, response) => response.send("hello"));
app.listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
