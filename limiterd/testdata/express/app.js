// An upstream with Express's default routing. Usage: node app.js PORT
import express from "express";

const app = express();
app.get("/ready", (request, response) => response.send("ready"));
app.get("/login", (request, response) => response.send("handler:login"));
app.get("/search/:term", (request, response) => response.send("handler:search"));
app.get("/files/*path", (request, response) => response.send("handler:files"));
app.listen(Number(process.argv[2]), "127.0.0.1");
