// What the page's parts share. Names from files are only ever set as text.
const panels = {};
const UNREACHABLE = "the server could not be reached, or could not do this";

// New properties for a Gradio component.
const update = (properties) => ({ __type__: "update", ...properties });

function make(tag, className, children = [], properties = {}) {
  const element = Object.assign(document.createElement(tag), { className, ...properties });
  element.append(...[children].flat());
  return element;
}

function button(text, onclick, { className = "", pressed = null, label = null } = {}) {
  return make("button", className, text, { onclick, ariaLabel: label, ariaPressed: pressed === null ? null : `${pressed}` });
}

// Redraws part of the page. The keyboard's focus stays on the button of the same name.
function keepingFocus(root, redraw) {
  const name = (element) => element.ariaLabel ?? element.textContent;
  const focused = root.contains(document.activeElement) ? document.activeElement : null;
  redraw();
  if (focused && !focused.isConnected) [...root.querySelectorAll("button")].find((other) => name(other) === name(focused))?.focus();
}

// Says what went wrong, a line for each problem, until it is dismissed or replaced. With none, it clears the notice.
function notify(notice, problems = [], ...buttons) {
  const lines = [problems].flat().map((problem) => `${problem}.`);
  const dismiss = button("✕", () => notify(notice), { label: "Dismiss" });
  notice.replaceChildren(...(lines.length ? [make("span", "", lines.join("\n")), ...buttons, dismiss] : []));
}

// Calls a `server_function`. Gradio gives nothing for a call that failed.
async function ask(serverFunction, request) {
  const answer = await serverFunction(request).catch(() => null);
  if (!answer || !("value" in answer)) throw new Error(answer?.error ?? UNREACHABLE);
  return answer.value;
}

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error("this is not a file that can be read"));
    reader.readAsDataURL(file);
  });
}

function download(name, base64) {
  const href = URL.createObjectURL(new Blob([bytesOf(base64)], { type: "application/octet-stream" }));
  make("a", "", [], { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
