import assert from "node:assert/strict";
import test from "node:test";
import { abbreviate } from "./abbreviate";

test("a name that fits is whole, and a lone long one keeps its ends", () => {
  assert.equal(abbreviate(["account/31"], 12).get("account/31"), "account/31");
  assert.deepEqual([...abbreviate(["start-of-a-very-long-name-end"], 12).values()], ["start…e-end"]);
});

test("names that differ only in the middle keep their middles", () => {
  const key = (region: string) => `tenants/acme-corporation/regions/${region}/warehouses/central/stock/counter`;
  const forms = abbreviate([key("eu-west-1"), key("eu-west-2"), key("us-east-1")], 30);
  assert.match(forms.get(key("eu-west-1"))!, /eu-w.*-1\//);
  assert.match(forms.get(key("eu-west-2"))!, /eu-w.*-2\//);
  assert.match(forms.get(key("us-east-1"))!, /^tena.*….*us-e.*….*nter$/);
});

test("no two names look alike, however they differ", () => {
  const base = "a".repeat(80);
  const names = [0, 1, 2, 39, 40, 78, 79].flatMap((at) => [
    base.slice(0, at) + "b" + base.slice(at + 1),
    base + "a".repeat(at),
  ]);
  assert.equal(new Set(abbreviate(names, 20).values()).size, names.length);
});
