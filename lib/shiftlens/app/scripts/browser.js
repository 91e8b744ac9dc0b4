// What the app needs from the browser beyond its widgets.

export function render({ model, el, view }) {
  if (model.served) {
    keepAddress(model)
    reportLostServer(model, el)
  } else {
    stopEchoes(model)
    keepKeysFromNotebook(view.root.el)
  }
  leaveCameraToReader()
}

// One gesture makes one entry in the history, however many values it passes through.
function keepAddress(model) {
  let newGesture = false
  addEventListener("pointerdown", () => (newGesture = true), true)
  addEventListener("keydown", (event) => (newGesture ||= !event.repeat), true)
  addEventListener("input", (event) => (newGesture ||= event.composedPath()[0].type !== "range"), true)
  addEventListener("popstate", () => location.reload())
  model.on("query", () => {
    if (location.search === `?${model.query}`) return
    history[newGesture ? "pushState" : "replaceState"](null, "", `?${model.query}`)
    newGesture = false
  })
}

function reportLostServer(model, el) {
  model.document.on_event("connection_lost", () => {
    document.documentElement.style.setProperty("--results", "hidden")
    el.innerHTML = `<p class="alert lost" role="alert">The connection to shiftlens is lost, so the results are
      hidden. Start it again if it has stopped, then <button>Reload the page</button></p>`
    el.querySelector("button").addEventListener("click", () => location.reload())
  })
}

// In a notebook, Panel returns to Python every change that came from Python. A busy kernel gets those late
// and takes them for new input. Bokeh marks them as not to be synced, which a server's connection respects.
function stopEchoes(model) {
  for (const comm of model.document.roots().filter((root) => root._document_changed)) {
    const send = comm._document_changed.bind(comm)
    comm._document_changed = (event) => event.sync && send(event)
  }
}

// JupyterLab would take Enter in one of our boxes for a command of its own.
function keepKeysFromNotebook(app) {
  app.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || event.stopPropagation())
}

// Every redraw puts Plotly's camera where it was last noted, and only a mouse released on the plot is noted.
function leaveCameraToReader() {
  addEventListener("pointerdown", (event) => {
    const path = event.composedPath()
    const plot = path.some((node) => node.matches?.(".simplex")) && path.find((node) => node._fullLayout)
    if (plot) plot._fullLayout.scene._scene.setViewport = () => {}
  }, true)
}
