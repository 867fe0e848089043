// Learn and predict from Node 18 or later, with no dependency.
//   node client.mjs clicks
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const { STREAMFIT_URL = "http://127.0.0.1:8700", STREAMFIT_TOKEN } = process.env;
const model = `${STREAMFIT_URL}/v1/models/${process.argv[2] ?? "clicks"}`;

// Every attempt carries the same Idempotency-Key, so a retry never doubles a sample.
async function call(method, path, body) {
  const headers = { "Content-Type": "application/json", "Idempotency-Key": randomUUID() };
  if (STREAMFIT_TOKEN) headers.Authorization = `Bearer ${STREAMFIT_TOKEN}`;
  for (let attemptsLeft = 5; ; attemptsLeft--) {
    const reply = await fetch(model + path, { method, headers, body: JSON.stringify(body) }).catch((error) => {
      if (!attemptsLeft) throw error;
    });
    if (reply?.ok) return reply.json();
    const mayPass = !reply || reply.status === 429 || reply.status === 503;
    if (!mayPass || !attemptsLeft) throw new Error((await reply.json()).error);
    await sleep(1000 * Number(reply?.headers.get("Retry-After") ?? 1));
  }
}

const samples = Array.from({ length: 500 }, (_, index) => {
  const price = (index * 7) % 10;
  return { features: { price, city: index % 3 ? "Lyon" : "Oslo" }, label: price < 5 };
});

await call("PUT", "", { task: "binary" });
const { rejected } = await call("POST", "/learn?wait=true", samples);
for (const { index, reason } of rejected) console.error(`sample ${index}: ${reason}`);
console.log(JSON.stringify(await call("POST", "/predict", { features: { price: 1, city: "Oslo" } })));
