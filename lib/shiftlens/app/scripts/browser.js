// What the app needs from the browser beyond its widgets.

export function render({ model, el, view }) {
  if (model.served) {
    keepAddress(model)
    reportLostServer(model, el)
  } else {
    keepKeysFromNotebook(view.root.el)
  }
  leaveCameraToReader(view.root.el)
  fadeWhileBehind(model, view.root.el)
}

// Panel can leave its last message unsent, until the answer to some input pushes it out.
function fadeWhileBehind(model, app) {
  let prodding = null
  model.on("behind", () => {
    app.style.setProperty("--behind", Number(model.behind))
    clearInterval(prodding)
    if (model.behind) prodding = setInterval(() => model.send_msg({}), 1000)
  })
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

// JupyterLab would take Enter in one of our boxes for a command of its own.
function keepKeysFromNotebook(app) {
  app.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || event.stopPropagation())
}

// Every redraw puts Plotly's camera where it was last noted, and only a mouse released on the plot is noted.
function leaveCameraToReader(app) {
  let reset = () => {}
  app.addEventListener("pointerdown", (event) => {
    const scene = within(event, ".simplex") && event.composedPath().find((node) => node._fullLayout)?._fullLayout.scene._scene
    if (!scene || Object.hasOwn(scene, "setViewport")) return
    const { camera, aspectratio } = scene.fullSceneLayout
    reset = scene.setViewport.bind(scene, structuredClone({ camera, aspectratio }))
    scene.setViewport = () => {}
  }, true)
  app.addEventListener("click", (event) => within(event, ".reset") && reset())
}

const within = (event, selector) => event.composedPath().some((node) => node.matches?.(selector))
