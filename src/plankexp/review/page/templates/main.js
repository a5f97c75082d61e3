// The screens, the keys, and following what happens on the server.

const SCREENS = { gallery: galleryScreen, photo: photoScreen, check: checkScreen, publish: publishScreen };
const QUICKLY_GROUPED = 3000; // objects; with more, the user would wait long on an empty page
const BUSY_POLL_MS = 400;
const IDLE_POLL_MS = 1500;

let activeScreen = galleryScreen;
let tasks = null; // the server's slow work, by name
let predictions = null; // how often `predict` has written the folder meanwhile

async function openScreen(name) {
  activeScreen = SCREENS[name];
  for (const id of Object.values(SCREENS).flatMap((one) => one.parts))
    byId(id).hidden = !activeScreen.parts.includes(id);
  for (const tab of document.querySelectorAll("nav button"))
    tab.classList.toggle("current", tab.dataset.screen === name);
  activeScreen.enter?.();
  chooseTool("select");
  showTaxa();
  await activeScreen.load();
  showSelection();
}

function showSummary(newSummary) {
  summary = newSummary;
  showTaxa();
  showTaxaToAdd();
  byId("undo").disabled = !summary.last;
  byId("undo").title = summary.last ? `Undo: ${summary.last.text} (Ctrl+Z)` : "";
  byId("notice").hidden = !summary.absent_photos;
  byId("notice").textContent =
    `Your decisions on ${countText(summary.absent_photos, "photo")} are kept but not used: ` +
    "no photo of these results has the same content.";
  showStatus();
}

function showStatus() {
  const running = ["prepare", "learn", "publish", "crops"]
    .map((name) => tasks?.[name].progress)
    .find(Boolean);
  byId("work").textContent = running ?? "";
  byId("status").textContent = summary.last ? `Saved: ${summary.last.text}` : "";
  byId("learn").disabled = Boolean(tasks?.learn.progress);
}

// Takes in what other tabs, `predict` and the slow work have changed. Call it only in a turn.
async function poll({ isFirst = false } = {}) {
  const status = await ask("status");
  const finished = Object.keys(status.tasks).filter(
    (name) => !isFirst && status.tasks[name].runs !== tasks[name].runs,
  );
  const isChanged = status.summary.version !== summary?.version;
  tasks = status.tasks;
  if (status.predictions !== predictions) await loadPhotoList();
  predictions = status.predictions;
  if (isChanged) showSummary(status.summary);
  showStatus();
  showPublishing(status);
  finished.forEach(announce);
  if (finished.includes("learn")) gallery.offset = 0;
  const isWaiting = activeScreen === publishScreen || (activeScreen === galleryScreen && gallery.isWaiting);
  if (!isFirst && (isChanged || (finished.length && isWaiting))) await activeScreen.load();
  if (isChanged) showSelection();
}

// A model that cannot be loaded is mentioned only when it is needed.
function announce(name) {
  const { failure, result } = tasks[name];
  if (failure && name !== "prepare") showMessage(failure, true);
  else if (result?.message) showMessage(result.message);
  const missesGroups =
    name === "prepare" && !failure && summary.has_no_taxa_yet && !isGalleryOpen(LOOK_ALIKES);
  if (missesGroups) showMessage("The groups are ready. Click Look-alikes to name your taxa.");
}

async function keepPolling() {
  const isBusy = Object.values(tasks).some((task) => task.progress);
  await new Promise((resolve) => setTimeout(resolve, isBusy ? BUSY_POLL_MS : IDLE_POLL_MS));
  if (!document.hidden) await inTurn(poll);
  keepPolling();
}

async function undo() {
  if (!summary.last) return;
  const { number, text } = summary.last;
  await decide({ kind: "undo", number });
  showMessage(`Undone: ${text}`);
}

async function learn() {
  await ask("learn");
  await poll();
}

// Returns what the key does, if anything.
function actionOfKey(event) {
  const control = event.ctrlKey || event.metaKey ? "ctrl+" : "";
  const key = control + event.key.toLowerCase();
  const named = keyedLabels().find((one) => one.key && one.key.toLowerCase() === key);
  if (named) return () => nameSelected(named.label);
  if (key === "a" && activeScreen !== checkScreen) return () => nameSelected();
  const everywhere = {
    r: renameSelected,
    l: learn,
    "ctrl+z": undo,
    "?": () => byId("help-dialog").showModal(),
  };
  return everywhere[key] ?? activeScreen.onKey(key, event);
}

addEventListener("keydown", (event) => {
  if (!summary || event.altKey || document.querySelector("dialog[open]")) return;
  const isForControl = event.target.matches("select, [type=range]") && /^(Arrow|Enter)/.test(event.key);
  const wouldRepeatDecision = event.repeat && !event.key.startsWith("Arrow");
  const action = !isForControl && actionOfKey(event);
  if (!action) return;
  event.preventDefault();
  if (wouldRepeatDecision) return;
  if (action === undo) inTurn(undo);
  else inThisView(action);
});

// After a click, the keys belong to the screen again.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
addEventListener("change", (event) => event.target.matches("select") && event.target.blur());

for (const tab of document.querySelectorAll("nav button"))
  tab.onclick = queued(() => openScreen(tab.dataset.screen));
byId("undo").onclick = queued(undo);
byId("learn").onclick = queued(learn);
byId("help").onclick = () => byId("help-dialog").showModal();
byId("message").onclick = () => (byId("message").hidden = true);

inTurn(async () => {
  await poll({ isFirst: true });
  keepPolling();
  const startsWithGroups = summary.has_no_taxa_yet && summary.objects <= QUICKLY_GROUPED;
  await openGallery(startsWithGroups ? LOOK_ALIKES : LEAST_SURE);
  // The model is loaded only now, because that would hold up the first pictures.
  fetchThumbnails().then(queued(() => ask("prepare")));
});
