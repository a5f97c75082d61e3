// The questions of the random sample, and the corrected counts. It shares the photo and its tools.
// The model's name for an object is hidden, so that it cannot sway the answer.

const NEIGHBOUR_COLOUR = "#3d9bff";
const WINDOW_MARGIN = 0.06; // of its side

let question = null; // { photo, box, object }, where a window has no object
const estimate = { isFetching: false, isOutdated: false };

const checkScreen = {
  parts: ["photo-screen", "check-panel"],
  selection: () => (isAskingAboutObject() ? [question.object] : photoScreen.selection()),
  hint: () => "",
  enter: () => (question = null),
  load: loadQuestion,
  apply: async (change) => {
    await applyToPhoto(change);
    await loadQuestion();
  },
  onKey: (key) => {
    if (key === "enter" && question && !question.object) return finishWindow;
    return pressToolKey(key);
  },
  styleOf: (object) => {
    if (!isAskingAboutObject()) return usualStyle(object);
    const isChosen = object.id === question.object.id || shown.selected.has(object.id);
    return isChosen ? HIGHLIGHT : { colour: NEIGHBOUR_COLOUR, width: 1 };
  },
  paint: (context) => {
    if (!question || question.object) return;
    const frame = polygonPath(rectangleCorners(question.box));
    paintOutside(context, frame);
    viewer.paintPath(frame, HIGHLIGHT);
  },
};

function isAskingAboutObject() {
  return activeScreen === checkScreen && Boolean(question?.object);
}

function isSameQuestion(first, second) {
  return first?.photo === second?.photo && String(first?.box) === String(second?.box);
}

async function loadQuestion() {
  const { sample, question: next } = await ask("question");
  const isNew = !isSameQuestion(question, next);
  question = next;
  byId("no-sample").hidden = sample !== "none";
  byId("sample-outdated").hidden = sample !== "outdated";
  byId("sample-finished").hidden = sample !== "finished";
  byId("object-question").hidden = !question?.object;
  byId("window-question").hidden = !question || Boolean(question.object);
  await showPhoto(question?.photo ?? shown.photo?.digest);
  showAnswerButtons();
  if (question && isNew) showQuestion();
  for (const id of ["estimate", "draw-again"]) byId(id).hidden = sample === "none";
  if (sample !== "none") showEstimate(); // the next answer need not wait for it
}

function showQuestion() {
  viewNumber++;
  chooseTool(question.object ? "select" : "add");
  selectOnPhoto(question.object ? [question.object.id] : []);
  if (question.object) zoomToObject(question.object);
  else viewer.zoomToBox(grownBox(question.box, WINDOW_MARGIN * longerSide(question.box)));
}

function showAnswerButtons() {
  byId("answers").replaceChildren();
  const choices = keyedLabels().filter(({ key }) => key);
  for (const { label, key } of [...choices, { label: null, key: "R" }]) {
    const onclick = deciding(label ? () => nameSelected(label) : renameSelected);
    const button = addElement(byId("answers"), "button", {
      textContent: `${label?.name ?? "Another…"} `,
      onclick,
    });
    addElement(button, "kbd", { textContent: key });
  }
}

async function drawSample() {
  await ask("draw-sample");
  await loadQuestion();
}

function finishWindow() {
  if (question && !question.object)
    return decide({ kind: "window", photo: question.photo, box: question.box });
}

// One request runs at a time. If answers come meanwhile, one more follows it.
async function showEstimate() {
  estimate.isOutdated = true;
  if (estimate.isFetching) return;
  estimate.isFetching = true;
  try {
    while (estimate.isOutdated) {
      estimate.isOutdated = false;
      fillEstimate(await ask("estimate"));
    }
  } catch (error) {
    showFailure(error);
  }
  estimate.isFetching = false;
}

function fillEstimate({ answers, least_answers, rows }) {
  const panel = byId("estimate");
  panel.replaceChildren();
  if (!rows.length) {
    addElement(panel, "p", {
      textContent: `The error is unmeasured until a sample of all photos has ${least_answers} answers.`,
    });
    return;
  }
  addElement(panel, "h2", { textContent: `Counts after ${countText(answers, "answer")}` });
  const table = addElement(panel, "table");
  addRow(table, "th", ["Taxon", "Corrected", "95 % interval", "Answers to halve it"]);
  for (const { taxon, corrected, low, high, more } of rows) {
    const interval = `${numberText(low)} – ${numberText(high)}`;
    addRow(table, "td", [taxon, numberText(corrected), interval, more ? `+${numberText(more)}` : ""]);
  }
  const note =
    "This is how many animals the photos show. Concentrations also include the chance of sampling the water.";
  addElement(panel, "p", { className: "aside", textContent: note });
}

function addRow(table, tag, texts) {
  const row = addElement(table, "tr");
  return texts.map((textContent) => addElement(row, tag, { textContent }));
}

byId("join-question").onclick = deciding(joinSelected);
byId("window-done").onclick = deciding(finishWindow);
byId("draw-sample").onclick = queued(drawSample);
byId("draw-again").onclick = queued(async () => (await showDialog(byId("sample-dialog"))) && drawSample());
