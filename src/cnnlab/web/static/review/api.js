let key = null; // Of the review that this page was opened on.

export function address(path, query = {}) {
  return `${path}?${new URLSearchParams(key ? { ...query, key } : query)}`;
}

export async function ask(method, path, { query, body } = {}) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(address(path, query), { method, headers, body: JSON.stringify(body) })
    .catch(() => {
      throw new Error("The review has stopped, so nothing more is saved. Run cnnlab review again to go on.");
    });
  const answer = await response.json().catch(() => ({ detail: "The review failed: see its terminal." }));
  if (!response.ok) throw new Error(answer.detail);
  key ??= answer.key;
  return answer;
}
