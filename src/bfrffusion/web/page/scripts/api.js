// Requests to the server, in this visitor's name.

/** The server answered with a reason for the user. Any other failure is the connection's. */
export class Refusal extends Error {}

export function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

// The tabs of one browser share it, and so share their photos.
const authorization = () => `Bearer ${(localStorage.visitor ??= randomId())}`;

function failure(status, text) {
  const isGateway = [0, 502, 503, 504].includes(status);
  return isGateway ? new Error("No connection") : new Refusal(text);
}

export async function request(path, { method, body, seconds } = {}) {
  const response = await fetch(`api/${path}`, {
    method,
    body: JSON.stringify(body),
    headers: { authorization: authorization() },
    signal: seconds && AbortSignal.timeout(1000 * seconds),
  });
  if (!response.ok) throw failure(response.status, await response.text());
  return response;
}

/** By XMLHttpRequest, since fetch tells nothing of an upload's progress. */
export function sendFile(id, file, { signal, onProgress }) {
  const { promise, resolve, reject } = Promise.withResolvers();
  const query = new URLSearchParams({ name: file.name, modified: file.lastModified / 1000 });
  const call = new XMLHttpRequest();
  call.open("PUT", `api/photos/${id}?${query}`);
  call.setRequestHeader("authorization", authorization());
  call.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
  call.onloadend = () =>
    call.status === 200 ? resolve() : reject(failure(call.status, call.responseText));
  signal.onabort = () => call.abort();
  call.send(file);
  return promise;
}
