// node call.mjs CALL [stream] makes one call as a worker would, with the SDK's
// default settings, and prints how it ended. The base URL is in the environment.
const [name, mode] = process.argv.slice(2);
const stream = mode === "stream";
const model = "test-model";
const messages = [{ role: "user", content: "Is there room?" }];
const outcome = { text: "", error: "", rateLimited: false };

// read takes the text from a whole answer, or from each event of a stream.
async function read(sdk, request, whole, part) {
  try {
    const answer = await request;
    if (!stream) outcome.text = whole(answer);
    else for await (const event of answer) outcome.text += part(event) ?? "";
  } catch (error) {
    outcome.rateLimited = error instanceof sdk.RateLimitError;
    throw error;
  }
}

const calls = {
  async chat() {
    const { OpenAI } = await import("openai");
    const request = new OpenAI().chat.completions.create({ model, messages, stream, max_tokens: 100 });
    // Like most such loops, this one would crash on a usage chunk.
    await read(OpenAI, request, (a) => a.choices[0].message.content, (e) => e.choices[0].delta.content);
  },

  async responses() {
    const { OpenAI } = await import("openai");
    const request = new OpenAI().responses.create({ model, input: messages, stream, max_output_tokens: 100 });
    await read(OpenAI, request, (a) => a.output_text, (e) => e.delta);
  },

  async messages() {
    const { Anthropic } = await import("@anthropic-ai/sdk");
    const request = new Anthropic().messages.create({ model, messages, stream, max_tokens: 100 });
    await read(Anthropic, request, (a) => a.content[0].text, (e) => e.delta?.text);
  },

  async issues() {
    const { Octokit } = await import("@octokit/rest");
    const { throttling } = await import("@octokit/plugin-throttling");
    const octokit = new (Octokit.plugin(throttling))({
      baseUrl: process.env.GITHUB_BASE_URL,
      auth: process.env.GITHUB_API_KEY,
      throttle: {
        onRateLimit(seconds) {
          Object.assign(outcome, { rateLimited: true, retryAfter: seconds });
        },
        onSecondaryRateLimit() {
          throw new Error("a secondary limit reached the client");
        },
      },
    });
    const issues = await octokit.paginate(octokit.issues.listForRepo, { owner: "o", repo: "r" });
    outcome.text = issues.map((issue) => issue.title).join(", ");
  },
};

try {
  await calls[name]();
} catch (error) {
  outcome.error = String(error);
}
console.log(JSON.stringify(outcome));
