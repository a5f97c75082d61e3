// Talking to the server. The page shows a decision only after the server has stored it.

const TOKEN = new URLSearchParams(location.search).get("token");
const MESSAGE_SECONDS = 7;

let summary = null; // the counts and all else that every screen needs
let lastInQueue = Promise.resolve();
let viewNumber = 0; // rises with each new page of objects, question or dialog
let messageTimer = null;

function addressOf(path, query = {}) {
  return `${path}?${new URLSearchParams({ ...query, token: TOKEN })}`;
}

async function ask(path, body = {}) {
  let response;
  try {
    const headers = { "Content-Type": "application/json" };
    response = await fetch(addressOf(`/api/${path}`), {
      method: "POST",
      headers,
      body: JSON.stringify(body),
    });
  } catch {
    throw new Error("plankexp review has stopped. Start it again; your earlier decisions are saved.");
  }
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// Runs `work` after all that was queued before, so that quick keys act in order and on what they left.
function inTurn(work) {
  lastInQueue = lastInQueue.then(() => work()).catch(showFailure);
  return lastInQueue;
}

// An event handler that takes its turn.
function queued(work) {
  return () => inTurn(work);
}

// As `inTurn`, for work on what the user sees now. If another view comes first, the work is dropped.
// So a key that is pressed twice never decides on objects that nobody has seen.
function inThisView(work) {
  const seen = viewNumber;
  return inTurn(() => seen === viewNumber && work());
}

// As `queued`, for a button that decides. The second click of a double click is dropped too.
function deciding(work) {
  return (event) => event.detail < 2 && inThisView(work);
}

// Call this only in a turn. It returns the ids of the objects that the decision gave a name.
async function decide(decision) {
  const change = await ask("decide", decision);
  const isOnlyChange = change.before === summary.version;
  showSummary(change.summary);
  if (byId("message").classList.contains("failure")) byId("message").hidden = true;
  await (isOnlyChange ? activeScreen.apply(change) : activeScreen.load());
  showSelection();
  return change.labelled;
}

function showMessage(text, isFailure = false) {
  const message = byId("message");
  message.textContent = text;
  message.classList.toggle("failure", isFailure);
  message.hidden = false;
  clearTimeout(messageTimer);
  if (!isFailure) messageTimer = setTimeout(() => (message.hidden = true), 1000 * MESSAGE_SECONDS);
}

function showFailure(error) {
  console.error(error);
  showMessage(error.message, true);
}

function numberText(number) {
  return Math.round(number).toLocaleString("en");
}

function countText(number, noun) {
  return `${numberText(number)} ${noun}${number === 1 ? "" : "s"}`;
}
