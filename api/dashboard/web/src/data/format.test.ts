import assert from "node:assert/strict";
import test from "node:test";
import { duration, firstSentence, isSessionID, millis, modeText, printable } from "./format";

test("every form of Go duration is read", () => {
  const cases = { "0s": 0, "500ns": 0.0005, "250us": 0.25, "1.5ms": 1.5, "1h2m3.5s": 3_723_500, "-3ms": 0 };
  for (const [text, ms] of Object.entries(cases)) assert.equal(millis(text), ms, text);
});

test("a duration that rounds up moves to the next unit", () => {
  const cases = { "999.9us": "1 ms", "999.7ms": "1 s", "59.8s": "1 min", "1.26s": "1.3 s", "25h1m": "25 h 1 min" };
  for (const [text, shown] of Object.entries(cases)) assert.equal(duration(text), shown);
});

test("characters that hide or reorder text are spelled out, and others are left alone", () => {
  assert.equal(printable("a\u202eb\n\u200b"), String.raw`a\u202eb\u000a\u200b`);
  assert.equal(printable("a\u00a0b\u200d\u{e0041}"), String.raw`a\u00a0b\u200d\u{e0041}`);
  assert.equal(printable("cafe\u0301"), String.raw`cafe\u0301`);
  assert.equal(printable("счёт/7 👩‍🔧"), "счёт/7 👩‍🔧");
});

test("a name does not end a sentence", () => {
  assert.deepEqual(firstSentence("`a. b` holds `c`. It waits. So."), ["`a. b` holds `c`.", "It waits. So."]);
  assert.deepEqual(firstSentence("Only this."), ["Only this.", ""]);
});

test("permits are counted against their pool", () => {
  assert.equal(modeText({ mode: "permit", count: 2, limit: 10 }), "2 of 10 permits");
  assert.equal(modeText({ mode: "permit" }), "1 permit");
  assert.equal(modeText({ mode: "shared" }), "shared");
});

test("a name from an outside source is not taken for a session", () => {
  assert.ok(isSessionID("1f-00c0ffee00c0ffee"));
  assert.ok(!isSessionID("db-4411"));
});
