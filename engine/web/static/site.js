// Every page works without this. It adds completion and live progress, and counts clicks where `ping` is ignored.

for (const link of document.querySelectorAll("a[ping]")) {
  const address = link.getAttribute("ping");
  link.removeAttribute("ping");
  for (const kind of ["click", "auxclick"]) {
    link.addEventListener(kind, (event) => event.button < 2 && navigator.sendBeacon(address));
  }
}

if (document.querySelector("#progress[data-running]")) setTimeout(followProgress, 5000);

async function followProgress() {
  if (!document.hidden) {
    const text = await fetch(location.href).then((reply) => reply.text(), () => "");
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("progress");
    if (!fresh) return;
    document.getElementById("progress").replaceWith(fresh);
  }
  setTimeout(followProgress, 5000);
}

document.querySelectorAll("input[data-complete]").forEach(offerCompletions);

// The combobox pattern of WAI-ARIA: the focus stays in the box while the arrow keys move through the list.
function offerCompletions(input) {
  const list = Object.assign(document.createElement("ul"), { id: "completions", className: "completions" });
  let typed = input.value;
  let chosen = -1;
  let timer, request;
  set(list, { role: "listbox", "aria-label": "Completions" });
  set(input, { role: "combobox", "aria-autocomplete": "list", "aria-controls": list.id });
  input.after(list);
  show([]);

  function show(texts, pages = []) {
    const choices = [...texts.map((title) => ({ title })), ...pages.filter(({ url }) => /^https?:/.test(url))];
    list.replaceChildren(...choices.map(({ title, url }, number) => {
      const option = Object.assign(document.createElement("li"), { id: `completion-${number}`, dir: "auto" });
      option.textContent = title || url;
      if (url) {
        option.dataset.url = url;
        option.append(Object.assign(document.createElement("small"), { textContent: url, dir: "ltr" }));
      }
      return set(option, { role: "option" });
    }));
    list.hidden = !choices.length;
    set(input, { "aria-expanded": !list.hidden });
    input.removeAttribute("aria-activedescendant");
    chosen = -1;
  }

  function stopAsking() {
    clearTimeout(timer);
    request?.abort();
  }

  function close() {
    stopAsking();
    show([]);
  }

  function move(step) {
    stopAsking();
    const places = list.children.length + 1; // What was typed is one of them.
    chosen = ((chosen + 1 + step + places) % places) - 1;
    [...list.children].forEach((option, number) => set(option, { "aria-selected": number === chosen }));
    set(input, { "aria-activedescendant": list.children[chosen]?.id ?? "" });
    const option = list.children[chosen];
    input.value = option && !option.dataset.url ? option.textContent : typed;
  }

  function choose(option) {
    if (option.dataset.url) return location.assign(option.dataset.url);
    input.value = option.textContent;
    input.form.requestSubmit();
  }

  async function ask() {
    request = new AbortController();
    try {
      const reply = await fetch(`${input.dataset.complete}?${new URLSearchParams({ q: typed })}`, { signal: request.signal });
      const { completions = [], results = [] } = await reply.json();
      show(completions, results);
    } catch (error) {
      if (error.name !== "AbortError") show([]);
    }
  }

  input.addEventListener("input", () => {
    typed = input.value;
    stopAsking();
    if (typed.trim()) timer = setTimeout(ask, 80);
    else show([]);
  });
  input.addEventListener("keydown", (event) => {
    if (list.hidden || event.isComposing) return;
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      move(event.key === "ArrowDown" ? 1 : -1);
    } else if (event.key === "Enter" && chosen >= 0) {
      event.preventDefault();
      choose(list.children[chosen]);
    } else if (event.key === "Escape") {
      input.value = typed;
      close();
    }
  });
  input.addEventListener("blur", close);
  list.addEventListener("mousedown", (event) => event.preventDefault());
  list.addEventListener("click", ({ target }) => {
    if (target !== list) choose(target.closest("li"));
  });
}

function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
