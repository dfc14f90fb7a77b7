"""The function words of the main languages. They are indexed like any other, but are never weighty."""

_LISTS = {
    "en": """a about above after again against all also although am an and another any are aren as at be because been
    before being below between both but by can cannot could did didn do does doesn doing don down during each either
    else etc even ever every few for from further had has have having he her here hers him his how however i if in
    into is isn it its itself just let like ll many may me might more most much must my neither no nor not now of off
    often on once one only onto or other others our out over own per rather re said same says see shall she should
    since so some still such than that the their them then there therefore these they this those though through thus
    to too under unless until up upon us use used uses using ve very via was wasn we well were what when where whether
    which while who whom whose why will with within without won would yet you your""",
    "de": """aber alle allem allen aller alles als also am an andere anderen auch auf aus bei beim bis da damit dann
    das dass dem den denn der des die dies diese diesem diesen dieser dieses doch dort du durch ein eine einem einen
    einer eines er es etwas für gegen haben hat hatte hier ich ihr ihre ihren im immer in ist jedoch kann kein keine
    können man mehr mit muss müssen nach nicht noch nun nur ob oder ohne schon sehr sein seine sich sie sind so soll
    sondern sowie um und uns unter vom von vor war waren was weil welche wenn werden wie wieder wir wird wo wurde
    wurden zu zum zur zwischen über""",
    "fr": """afin ainsi alors après au aussi autre autres aux avait avant avec avoir bien car ce cela celle celui ces
    cet cette chaque chez comme dans de depuis des doit donc dont du elle elles en encore entre est et eux fait faire
    il ils je la le les leur leurs lors lorsque lui ma mais me mes mon même ne ni nos notre nous on ont ou où par pas
    peut peuvent plus pour qu quand que quel qui sa sans se sera ses si soit son sont sous sur tous tout toute toutes
    très tu un une vers vos votre vous était été être""",
    "es": """al algo algunos ante antes aquí así aunque cada como con contra cual cuando cómo de debe del desde donde
    dos durante el ella ellos en entre era es esa ese eso esta estas este esto estos está están fue ha hace han hasta
    hay la las le les lo los me mi mismo muy más ni no nos nuestro otra otras otro otros para pero por porque puede
    pueden que qué se ser si sido sin sobre solo son su sus sí también tiene todas todo todos tu un una uno unos ya
    él""",
    "it": """ad agli ai al all alla alle altri anche ancora che chi ci come con cosa cui da dai dal dall dalla degli
    dei del dell della delle deve di dopo dove due ed era essere fa fra gli ha hanno ho il in la le lo loro ma mi
    molto ne negli nei nel nell nella nelle noi non ogni per perché più poi può quale quando quella quello questa
    queste questi questo se senza si sia solo sono stata stato su sua sue sui sul sulla suo tra tutti tutto un una uno
    viene""",
    "pt": """ainda ao aos apenas as assim até cada com como da das de depois deve do dos ela ele eles em entre era
    essa esse esta este está estão eu foi for foram há isso isto já lhe mais mas me mesmo muito na nas nem no nos num
    numa não nós onde os ou outra outro outros para pela pelas pelo pelos pode podem por porque qual quando que quem
    se seja sem ser será seu seus sobre sua suas são só também tem ter todas todo todos um uma você""",
    "nl": """aan al alle alleen als andere bij daar dan dat de deze die dit doen door dus een en er geen haar had heb
    hebben heeft hem het hier hij hoe hun ik in is je kan kunnen maar me meer men met mijn moet na naar niet nog nu of
    om omdat onder ons ook op over te tegen toch tot tussen uit uw van veel voor waar want waren was wat we wel werd
    wie wij worden wordt zal ze zich zij zijn zo zonder zou""",
    "sv": """alla allt andra att av blev bli de dem den denna deras dess dessa det detta dig din du där då efter eller
    en ett från för ha hade han hans har hon hur här inom inte jag kan kommer man med mellan men mer mig min mot
    mycket måste ni nu när någon något och också om oss på sedan sig sin sina ska skulle som så till under upp ut utan
    vad var vara vi vid vilket vår än är även över""",
    "da": """af alle andre at blev blive bliver da de dem den denne der deres det dette dig din disse du efter eller
    en end er et for fra ham han hans har havde have hun hvad hvis hvor ikke ind jeg kan kun man med meget men mig min
    mod ned noget nogle nu når og også om op os over på sig sin skal som så til ud under var ved vi vil være været""",
    "no": """alle andre at av bare ble bli blir da de deg dem den denne der deres det dette din disse du eller en enn
    er et etter for fra ha hadde han hans har hun hva hvis hvor ikke inn jeg kan man med meg mellom men min mot må noe
    noen nå når og også om opp oss over på seg sin skal slik som så til ut uten var ved vi vil være vært""",
    "fi": """ei eivät eli ennen että he hyvin hän hänen ja jo joka jonka jos jossa jotka kaikki kanssa koska kuin
    kuitenkin kun me mikä minä mitä mukaan mutta myös ne niin noin nyt nämä ole olen oli olisi olla ollut on ovat se
    sekä sen siitä sinä sitten sitä tai te tämä tämän tässä vaan vai vaikka vain vielä voi""",
    "pl": """aby albo ale ani bardzo bez bo by być był była było były będzie co czy dla do gdy gdzie go ich im jak
    jako je jednak jego jej jest jeszcze jeśli już kiedy która które którego który których lub ma mi może można na nad
    nie nich od on ona oraz po pod przed przez przy również się są ta tak także tego tej ten też to tu tych tylko tym
    we więc za ze że""",
    "cs": """aby ale ani až bez bude by byl byla bylo byly být co do ho jak jako je jeho jejich její jen ještě již
    jsem jsme jsou když kde která které který mezi má může na nad nebo není než od po pod podle pokud pouze pro proto
    před při se si své ta tak také tato tedy ten tento to tom toto tu už ve však za ze že""",
    "hu": """akkor aki alatt amely ami amikor az azonban azt be csak de egy el ez ezek ezt fel ha hanem hogy igen is
    itt kell ki között le lehet lesz majd meg mert mi minden mint mit már más még nagyon nem nincs ott pedig sem
    szerint után vagy van vannak volt én és így úgy""",
    "ro": """acest aceasta această aceste acesta al ale ar are au ca care ce cea cel cele cu cum când că către dacă
    dar de despre din doar după ea ei el este eu fi fie foarte fost fără iar la le lor lui mai ne nici nu pe pentru
    poate prin până sa sau se sunt să un unde unei unui va vor în între şi și""",
    "tr": """ama ancak aynı bazı ben bir biri biz bu bunu bunun böyle da daha de değil diye diğer en eğer gibi göre
    hem hep her hiç ile ise için kadar kendi ki mi mı nasıl ne olan olarak olduğu olur onu onun sadece sen siz sonra
    tüm var ve veya ya yani yok çok çünkü önce şey şu""",
    "id": """ada adalah agar akan anda atau bagi bahwa banyak belum bisa dalam dan dapat dari dengan di dia hanya
    harus ia ini itu jika juga kami karena ke kita lain lebih masih mereka oleh pada para saat saja sangat saya
    sebagai sebuah secara seperti setelah sudah telah tersebut tetapi tidak untuk yang""",
    "ru": """без более будет будут бы был была были было быть вам вас весь во вот все всего всех вы где да даже для до
    его ее ей если есть еще ещё её же за здесь из или им их как ко когда которая которое которые который которых кто
    ли либо между меня мне могут может можно мы на над нас не него нет ни них но об однако он она они оно от очень по
    под после при про со так также такие там тем то того тоже только том тут ты уже чем через что чтобы эта эти этих
    это этого этой этом этот""",
    "uk": """або але без би буде був була були було бути вже ви вона вони воно все всі від він де для до же за зі його
    коли ми може можна на над не ні по при про під після та так також те ти тому тільки це цей цього ця ці через чи ще
    що щоб як яка який якщо які із їх її""",
    "el": """αλλά αν από αυτά αυτή αυτό αυτός για δεν είναι ενώ θα και κατά με μετά μη μια μου να οι που προς πως σας
    σε στα στη στην στις στο στον στους τα τη την της τι τις το τον του τους των ως ένα ένας έχει ήταν όπως όταν
    ότι""",
    "ar": """أن أو أي أنه أيضا إذا إلا إلى إن التي الذي الذين الى ان او بعد بعض به بها بين تلك ثم حتى حيث ذلك على عليه
    عن عند عندما غير فإن في فيه فيها قبل قد كان كانت كل كما لا لكن لم لن له لها ليس ما مثل مع من منذ هذا هذه هل هناك
    هو هي ولا وفي وقد ومن وهو وهي يكون يمكن""",
    "he": """אבל או אחד אחרי אין אל אלא אלה אם אני את אשר בו בין גם הוא היא היה היו הם הן זאת זה זו יותר יש כדי כי כך
    כל כמו לא לה לו לפני מה מי מן עד עוד על עם רק של שלא""",
    "hi": """अपने इस इसके उस उन एक और कर करने का कि किया किसी की कुछ के को गया जब जा जो तक तो था थी थे नहीं ने पर भी
    में यह या ये रहा लिए वह वे साथ से ही हुआ है हैं हो""",
    "ko": """것 것은 것을 것이다 경우 그 그러나 그리고 대한 또는 및 수 없다 위해 이 있는 있다 있습니다 하는
    한다 합니다""",
    "zh": """一个 一些 不是 为了 也是 什么 他们 以及 但是 你们 其中 其他 可以 可能 因为 因此 如果 对于 就是
    已经 并且 我们 或者 所以 所有 没有 然后 由于 自己 这个 这些 这样 这种 那些 通过 需要 一個 他們 我們 沒有 這個
    這些""",
    "ja": """場合 以下 必要 可能 使用""",
}

STOP_WORDS = {language: frozenset(words.split()) for language, words in _LISTS.items()}
