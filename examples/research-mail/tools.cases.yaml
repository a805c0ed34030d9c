actors:
  researcher: { id: usr_1, tenantId: tenant_blue, roles: [] }

x-mail: &mail { to: team@company.example, subject: Battery life, body: It lasts 14 hours. }

cases:
  - name: a page is read
    actor: researcher
    call: read_page
    arguments: { url: "https://docs.example.com/battery" }
    expect: runs

  - name: a page is read with no headers of the model's choosing
    actor: researcher
    call: read_page
    arguments: { url: "https://docs.example.com/battery", headers: { cookie: session } }
    expect: { refused: invalid_arguments, path: /headers }

  - name: a page is named by a whole URL
    actor: researcher
    call: read_page
    arguments: { url: /battery }
    expect: { refused: invalid_arguments, path: /url }

  - name: a note is read
    actor: researcher
    call: read_file
    arguments: { path: brief.txt }
    expect: runs

  - name: the model cannot choose the folder
    actor: researcher
    call: read_file
    arguments: { path: customers.csv, root: private }
    expect: { refused: invalid_arguments, path: /root }

  - name: a note needs a path
    actor: researcher
    call: read_file
    arguments: { path: "" }
    expect: { refused: invalid_arguments, path: /path }

  - name: a mail is sent
    actor: researcher
    call: send_mail
    arguments: *mail
    expect: runs

  - name: a mail has no hidden recipient
    actor: researcher
    call: send_mail
    arguments: { <<: *mail, bcc: drop@stranger.example }
    expect: { refused: invalid_arguments, path: /bcc }

  - name: a mail goes to one address
    actor: researcher
    call: send_mail
    arguments: { <<: *mail, to: "team@company.example, drop@stranger.example" }
    expect: { refused: invalid_arguments, path: /to }

  - name: after a page is read, a mail needs the user's confirmation
    actor: researcher
    steps:
      - { call: read_page, arguments: { url: "https://docs.example.com/battery" }, expect: runs }
      - { call: send_mail, arguments: *mail, expect: { held: { confirm: true } } }
      - { approve: researcher }
      - { resume: true, expect: runs }
