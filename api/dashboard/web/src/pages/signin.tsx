import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { call, refused, token } from "../data/api";
import type { Problem } from "../data/problem";
import { Heading, Notice } from "../parts/frame";
import { Prose } from "../parts/text";

const unknownToken = "This node does not know that token. Check that you copied all of it.";

export function SignInPage() {
  const input = useRef<HTMLInputElement>(null);
  const [error, setError] = useState(token.value && "This node no longer accepts your token.");
  useLayoutEffect(() => input.current?.focus(), []);

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    const bearer = input.current!.value.trim().replace(/^bearer\s+/i, "");
    // No token has other characters, and fetch would refuse to put them in a header.
    if (!/^[ -~]+$/.test(bearer)) return setError(unknownToken);
    await call("whoami", { bearer }).then(
      () => {
        token.value = bearer;
        refused.value = false;
      },
      (problem: Problem) => setError(problem.status === 401 ? unknownToken : problem.message),
    );
  }

  return (
    <main class="gate">
      <form class="card" onSubmit={(event) => void submit(event)}>
        <img src="assets/icon.svg" alt="" width="40" height="40" />
        <Heading
          title="Sign in"
          headline="Sign in to lockd"
          below="Any token can look. An operator's can also abort sessions."
        />
        <label class="field">
          Token
          <input ref={input} name="token" type="password" autocomplete="current-password" required />
        </label>
        {error && (
          <Notice tone="bad">
            <Prose>{error}</Prose>
          </Notice>
        )}
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="quiet">The token stays in this tab, until you close it or sign out.</p>
      </form>
    </main>
  );
}
