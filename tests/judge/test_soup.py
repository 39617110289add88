import base64
import gzip
import json
import random
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.judge.soup import soup_at

PROSE = "The river rises in the hills, and by the time it reaches the town it is wide enough for barges. "
HEALTHY = {
    "nothing": "",
    "prose": PROSE * 3,
    "german": "Die Bundesnetzagentur veröffentlichte gestern umfangreiche Stellungnahmen verschiedener "
    "Telekommunikationsunternehmen zur geplanten Frequenzversteigerung, darunter auch eine der NetzWerk GmbH.",
    "finnish": "Kansainvälisessä tutkimushankkeessa selvitettiin pohjoisten kaupunkien joukkoliikenteen "
    "kehittämismahdollisuuksia YouTube-haastattelujen avulla, mutta tulokset julkaistaan vasta myöhemmin.",
    "chinese with code": "我们可以用useState和fetchData管理状态并通过querySelector获取节点再交给lodash处理即可",
    "japanese with code": "まずgetElementByIdで要素を取得してaddEventListenerでclickイベントを登録します。",
    "korean with hanja": "대한민국(大韓民國)의 首都는 서울이고 Python을 배우는 學生이 많습니다.",
    "thai": "แม่น้ำไหลผ่านเมืองเก่า และแบ่งเมืองออกเป็นสองส่วน ดูได้ที่GoogleMapsหรือYouTube",
    "russian with slips of the keyboard": "Пpивет, это пpостой пpимер текста, где буква набpана латиницей.",
    "greetings": "Hello Привет 你好 مرحبا नमस्ते สวัสดี 안녕하세요 Γεια שלום Bonjour Hallo გამარჯობა வணக்கம்",
    "units": "The gap is 5μm, Δt is small, and the resistor has 10kΩ.",
    "javascript": "const visibleRows = allRows.filter(isVisible).map(toSummary).sort(byCreatedDate).slice(0, pageSize)",
    "json": json.dumps({"userName": "ada", "homeTown": "London", "lastLogin": 1815, "favouriteColour": "teal"}),
    "sql": "SELECT customerName FROM orders INNER JOIN customers USING (customerId) WHERE shippedDate IS NULL LIMIT 5",
    "latex": r"\begin{equation}\mathcal{L}\Rightarrow\frac{\partial\Psi}{\partial\tau}\leftRightarrow\end{equation}",
    "table": "| Product | Maker | Platform |\n|---|---|---|\n| iPhone | Apple | iOS |\n| PlayStation | Sony | Orbis |",
    "identifiers": "readFile parseHeader closeSocket openWindow drawCircle sendMessage loadImage resetTimer "
    "buildIndex flushCache startWorker countLines mergeBranches printReport hashPassword sortColumns playSound",
    "keywords": "remote senior developer JavaScript React cloud computing PostgreSQL analytics Docker leadership "
    "macOS testing GitHub security Berlin startup microservices Kubernetes design",
    "words": "apple harbour violin meadow copper lantern whisper granite orchard thimble saddle compass " * 2,
    "names": "Ada Lovelace Leonardo DiCaprio Paul McCartney Marie Curie Danny DeVito Grace Hopper Shirley MacLaine",
    "url": "https://example.org/catalogue/searchResults?sortOrder=newest&pageSize=50&sessionToken=9fQx2LmZpw7Ka",
    "base64": base64.b64encode(random.Random(0).randbytes(3000)).decode(),
    "hash": random.Random(0).randbytes(500).hex(),
    "dna": "".join(random.Random(0).choices("ACGTacgt", k=2000)),
    "log": "\x1b[32mINFO\x1b[0m 12:00:01 workerPool started threadCount=8 queueDepth=256 region=north retryLimit=3\n",
    "poem": "silver morning\nherons wading slowly\nthrough Пушкин's forgotten garden\nnobody watching",
    "emoji": "Great work 🎉🎉 👨‍👩‍👧 see you soon ❤️ #MondayMotivation #teamWork",
    "a last character cut in two": "The last word is 你\ufffd\ufffd\ufffd",
}
SOUP = {
    "english pieces": " lanternMotor quarrel Hensley plumbingographies Dakota reluctant fibrous Treaty "
    "marshDep scuba Orchard whisperedinterface bruis Cooling tenant Fowl grazingSubject canoe",
    "code and foreign pieces": " Wexford.getBounds pledgeовать Marlow_REGION harvestOrNil 数据 brisk Tolland "
    "glimmerpositories ходи Vance sturdy로서 velvetInspection Quill timberландия oat",
    "scripts that change inside words": "The bees котик的قطung的кот고น้ำ",
    "broken characters": "Some \ufffd\ufffd text \ufffd here",
    "control characters": "Some \x00\x02 text \x01 here",
}


@pytest.mark.parametrize("kind", HEALTHY)
def test_healthy_text_is_not_soup(kind):
    assert soup_at(HEALTHY[kind]) is None


def test_no_output_of_a_healthy_capture_is_soup():
    texts = set()
    for capture in (Path(__file__).parents[2] / "data" / "captures").glob("*-healthy-*.jsonl.gz"):
        with gzip.open(capture, "rt", encoding="utf-8") as lines:
            texts.update(json.loads(line)["text"] for line in lines)
    assert len(texts) > 100
    assert [text for text in texts if soup_at(text) is not None] == []


@pytest.mark.parametrize("kind", SOUP)
def test_soup_is_found_near_its_start(kind):
    assert soup_at(SOUP[kind]) in range(25)


@pytest.mark.parametrize("kind", SOUP)
def test_soup_is_found_between_healthy_stretches(kind):
    start = len(PROSE * 5)
    assert soup_at(PROSE * 5 + SOUP[kind] + ". " + PROSE) in range(start, start + 25)


def test_any_text_gets_an_answer_that_lies_inside_it():
    draw = random.Random(0)
    alphabet = ["a", "Word", " ", "\n", "\0", "\ud83d", "\u0301", "ー", "的", "я", "ق", "ǅ", "7", ".", "\ufffd"]
    for _ in range(1000):
        text = "".join(draw.choices(alphabet, k=draw.randrange(30)))
        assert soup_at(text) in (None, *range(len(text)))


@pytest.mark.engine
@pytest.mark.parametrize(
    ("model", "recall_at_48"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 0.7),
        ("openai-community/gpt2", 0.7),
        ("google-t5/t5-small", 0.6),
        ("FacebookAI/xlm-roberta-base", 0.98),
        ("google-bert/bert-base-multilingual-cased", 0.98),
    ],
)
def test_tokens_drawn_from_a_real_vocabulary_are_soup(model, recall_at_48):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    vocabulary = range(tokenizer.get_vocab_size())
    draw = random.Random(0)

    def recall(tokens, start=""):
        texts = [start + tokenizer.decode(draw.choices(vocabulary, k=tokens)) for _ in range(300)]
        return sum(soup_at(text) is not None for text in texts) / len(texts)

    assert recall(48) >= recall_at_48
    assert recall(48, start=PROSE * 5) >= recall_at_48
    assert recall(200) >= 0.95
    saved = [{"text": tokenizer.decode(draw.choices(vocabulary, k=48))} for _ in range(40)]
    assert bl.judge(saved).verdict == "corrupt"
