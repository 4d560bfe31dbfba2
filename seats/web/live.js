// Keeps the page current, applies its form as it changes, and zooms on a drag. The pages work without it.
"use strict";

const byId = (id) => document.getElementById(id);
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
const FOCUSABLE = "a, summary, [tabindex]";
let isDragging = false;

// The reader keeps their place: the focus, what is unfolded, and how far each box is scrolled.
function swap(old, fresh) {
  const all = (root, what) => [...root.querySelectorAll(what)];
  const focus = all(old, FOCUSABLE).indexOf(document.activeElement);
  const folds = all(old, "details").map((fold) => fold.open);
  const boxes = all(old, ".scroll").map((box) => [box.scrollLeft, box.scrollTop]);
  const place = [scrollX, scrollY];
  old.replaceWith(fresh);
  // The report shows the page that holds the address's target, which the browser must find again.
  if (location.hash) location.replace(location.hash);
  all(fresh, "details").forEach((fold, at) => (fold.open = folds[at] ?? fold.open));
  all(fresh, ".scroll").forEach((box, at) => boxes[at] && box.scrollTo(...boxes[at]));
  all(fresh, FOCUSABLE)[focus]?.focus({ preventScroll: true });
  scrollTo(...place);
}

async function refresh() {
  const address = location.search;
  const answer = await fetch(location.href, { headers: { "Seat-Stamp": document.body.dataset.stamp } });
  if (answer.status === 403) throw new Error("another server has this port");
  if (answer.status === 204) return;
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const parts = [...page.querySelectorAll("[data-live]")].map((part) => document.adoptNode(part));
  // The old picture stays until the new one is there.
  const pictures = parts.flatMap((part) => [...part.querySelectorAll("img")]);
  await Promise.allSettled(pictures.map((picture) => picture.decode()));
  if (address !== location.search || isDragging || String(getSelection())) return;
  for (const part of parts) {
    const old = byId(part.id);
    // A form is renewed when it has new choices, and never while it is in use.
    const isBusy = old.querySelector("form")?.contains(document.activeElement) && part.querySelector("form");
    if (!isBusy && !old.isEqualNode(part)) swap(old, part);
  }
  document.body.dataset.stamp = page.body.dataset.stamp;
}

function apply(form) {
  const chosen = [...new FormData(form)].filter(([, value]) => value);
  history.pushState(null, "", `?${new URLSearchParams(chosen)}`);
  document.body.dataset.stamp = "";
}

document.addEventListener("change", (event) => apply(event.target.form));
document.addEventListener("submit", (event) => {
  event.preventDefault();
  apply(event.target);
});
addEventListener("popstate", () => byId("view") && location.reload());

document.addEventListener("pointerdown", (down) => {
  const plot = down.target.closest("#plot");
  if (!plot || down.button) return;
  const frame = plot.getBoundingClientRect();
  const [left, right, start, stop] = plot.dataset.axis.split(" ").map(Number);
  const share = (event) => Math.min(Math.max((event.clientX - frame.left) / frame.width, left), right);
  const ends = (event) => [share(down), share(event)].sort((one, other) => one - other);
  const shade = plot.querySelector(".shade");
  isDragging = true;
  plot.setPointerCapture(down.pointerId);
  plot.onpointermove = (move) => {
    const [from, to] = ends(move);
    Object.assign(shade.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
  };
  plot.onpointerup = plot.onpointercancel = (up) => {
    const [from, to] = ends(up);
    isDragging = false;
    plot.onpointermove = plot.onpointerup = plot.onpointercancel = null;
    shade.style.width = 0;
    if (up.type === "pointercancel" || to - from < 0.01) return;
    const step = (at) => +(start + ((at - left) / (right - left)) * (stop - start)).toPrecision(6);
    const form = byId("view");
    [form.elements.start.value, form.elements.stop.value] = [step(from), step(to)];
    apply(form);
  };
});

(async () => {
  for (;;) {
    const began = performance.now();
    if (!document.hidden) {
      byId("gone").hidden = await refresh().then(() => true, () => false);
    }
    // A page that is slow to make gets at most two thirds of a core, which the runs may need.
    await pause(Math.max(250, (performance.now() - began) / 2));
  }
})();
